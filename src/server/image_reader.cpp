#include "server/image_reader.h"

#include <memory>

#include "base/error.h"
#include "base/log.h"
#include "chat/image_file.h"
#include "chat/image_scaling.h"
#include "engine/prompt_image.h"
#include "server/http.h"
#include "server/image_fetcher.h"

namespace varve {
namespace {

constexpr const char* kBlind = "this server has no image encoder; start it with --mmproj and the model's mmproj file";

template <class Work>
auto blaming(const std::string& field, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw RequestError(field, message("{} {}", field, error.what()));
  }
}

/// Its errors, and those of its `draw`, begin with `name`.
std::shared_ptr<const PromptImage> measured(const std::string& name, std::string_view address, const Sight& sight,
                                            ImageFetcher& fetcher) {
  const auto file = blaming(name, [&] { return std::make_shared<const ImageFile>(fetcher.fetch(address)); });
  const ImageGrid grid =
      grid_for(file->width(), file->height(), sight.token_pixels, sight.least_tokens, sight.most_tokens);
  const int width = grid.columns * sight.token_pixels, height = grid.rows * sight.token_pixels;
  return std::make_shared<PromptImage>(
      PromptImage{.rows = grid.rows,
                  .columns = grid.columns,
                  .digest = file->digest(message("{} {} {}\n", sight.encoder, width, height)),
                  .draw = [=] { return blaming(name, [&] { return resized(file->decode(), width, height); }); }});
}

std::string note_for_image(std::string_view why) { return message("[image left out: {}]", why); }

void leave_out_images(Message& turn, std::string_view why) {
  for (const ShownImage& image : turn.images) turn.parts[image.part] = note_for_image(why);
  turn.images.clear();
}

/// A person who asks about an image is told. An agent would be stuck for good, so its model is told instead.
void do_without_images(Conversation& conversation) {
  if (conversation.messages.empty()) return;
  const Message& last = conversation.messages.back();
  if (last.role == Role::kUser && !last.images.empty() && conversation.tools.empty()) {
    const std::string& field = last.images.front().field;
    throw RequestError(field, message("{} is an image, but {}", field, kBlind));
  }
  for (Message& turn : conversation.messages) {
    static std::once_flag said;
    if (!turn.images.empty()) std::call_once(said, [] { log_warning("images are left out, as {}", kBlind); });
    leave_out_images(turn, "this server reads only text");
  }
}

}  // namespace

void ImageReader::open(Conversation& conversation, int context) {
  if (!sight_) return do_without_images(conversation);
  ImageFetcher fetcher(sight_->places, running_);
  int count = 0, tokens = 0;
  for (Message& turn : conversation.messages) {
    if (turn.role == Role::kSystem || turn.role == Role::kAssistant) {
      leave_out_images(turn, "only users and tools can show one");
    }
    // An agent sends a tool's result again with every later turn, so a refusal would leave it stuck.
    const bool of_a_tool = turn.role == Role::kTool;
    for (ShownImage& image : turn.images) {
      if (++count > kMaxImages) {
        throw RequestError(image.field, message("{} is past the limit of {} images", image.field, kMaxImages));
      }
      try {
        auto opened = measured(of_a_tool ? "it" : image.field, image.address, *sight_, fetcher);
        if (of_a_tool && tokens < context) decode_if_new(opened);
        tokens += opened->tokens();
        image.opened = std::move(opened);
      } catch (const RequestError& error) {
        check_running();
        if (!of_a_tool) throw;
        turn.parts[image.part] = note_for_image(error.what());
      }
    }
    std::erase_if(turn.images, [](const ShownImage& image) { return !image.opened; });
  }
}

void ImageReader::decode_new(Request& request) {
  for (std::shared_ptr<const PromptImage>& image : request.images) decode_if_new(image);
}

void ImageReader::decode_if_new(std::shared_ptr<const PromptImage>& image) {
  const std::string_view key(reinterpret_cast<const char*>(image->digest.data()), sizeof(image->digest));
  if (sound_.find(key)) return;
  const std::scoped_lock lock(decoding_);
  check_running();
  const auto drawn = std::make_shared<Picture>(image->draw());
  sound_.put(key, true, 0);
  PromptImage ready = *image;
  ready.draw = [drawn, again = image->draw] { return drawn->rgb.empty() ? again() : std::exchange(*drawn, {}); };
  image = std::make_shared<const PromptImage>(std::move(ready));
}

void ImageReader::check_running() const {
  if (running_ && !running_()) throw shutting_down();
}

}  // namespace varve
