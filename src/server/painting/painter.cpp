#include "server/painting/painter.h"

#include <ctime>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/stopwatch.h"
#include "server/openai_replies.h"
#include "server/painting/diffusion.h"
#include "server/painting/gallery.h"
#include "server/vram_lender.h"

namespace varve::painting {
namespace {

/// The language model out of the way, for as long as this lasts.
class Vacancy {
 public:
  Vacancy(EngineKeeper& keeper, const HttpRequest& request, bool reloads)
      : keeper_(keeper), pause_(keeper, request.connected), reloads_(reloads) {}
  ~Vacancy() {
    if (reloads_ && pause_.unloaded()) reload_.emplace(keeper_);
  }

 private:
  EngineKeeper& keeper_;
  std::optional<EngineKeeper::Lease> reload_;  // outlasts the pause, whose end it makes start a load
  EngineKeeper::Pause pause_;
  bool reloads_;
};

/// As the client reaches this server.
std::string link_to(const std::string& name, const HttpRequest& request) {
  const std::string host = request.header("Host");
  const char* scheme = request.header("X-Forwarded-Proto") == "https" ? "https" : "http";
  return message("{}/v1/images/files/{}", host.empty() ? "" : message("{}://{}", scheme, host), name);
}

Json entries_for(const std::vector<std::string>& images, const Order& order, const Gallery& gallery,
                 const HttpRequest& request) {
  const std::vector<std::string> names = order.as_links ? gallery.add(images) : std::vector<std::string>();
  Json entries = Json::array();
  for (int i = 0; i < order.count; ++i) {
    entries.push_back(
        {{order.as_links ? "url" : "b64_json", order.as_links ? link_to(names[i], request) : to_base64(images[i])},
         {"seed", order.seed + i},
         {"revised_prompt", order.prompt}});
  }
  return entries;
}

}  // namespace

HttpResponse Painter::paint(const HttpRequest& request, EngineKeeper& keeper, const VramLender& lender) {
  const JsonBody body(request.read_body());
  if (!options_) {
    throw HttpError(
        404, R"(making images is not set up. Install stable-diffusion.cpp, and start the server with a --config )"
             R"(file that has "images": {"command": "sd-cli", "diffusion_model": FILE, "vae": FILE, "llm": FILE}. )"
             R"(See docs/image-generation.md)");
  }
  const Options& options = *options_;
  const Order order = read_order(body.root(), options);
  const std::uint64_t need = vram_needed(options, order);
  const Gallery gallery(options.folder, options.kept_files);

  const auto wanted = [&] { return request.connected() && !keeper.stopped(); };
  const auto check_wanted = [&] {
    if (!wanted()) throw keeper.stopped() ? shutting_down() : client_left();
  };
  std::unique_lock turn(one_job_, std::try_to_lock);
  while (!turn && !turn.try_lock_until(std::chrono::system_clock::now() + kConnectionCheckInterval)) check_wanted();

  const Clock::time_point began = Clock::now();
  const Gallery::Workplace workplace(gallery);
  const bool unloads = options.policy == GpuPolicy::kAuto ? lender.is_in_the_way(options.card, need)
                                                          : options.policy == GpuPolicy::kUnload;
  std::vector<std::string> images;
  try {
    std::optional<Vacancy> vacancy;
    if (unloads) vacancy.emplace(keeper, request, options.reloads_at_once);
    images = diffuse(options, order, workplace.path(), wanted);
  } catch (const Error&) {
    check_wanted();
    throw;
  }
  const std::string size = message("{}x{}", order.width, order.height);
  log_info("made {} of {} in {:.1f} s", order.count == 1 ? "an image" : message("{} images", order.count), size,
           seconds_since(began));
  return {.json =
              to_text({{"created", std::time(nullptr)},
                       {"model", options.name},
                       {"size", size},
                       {"output_format", "png"},
                       {"data", entries_for(images, order, gallery, request)},
                       {"varve", {{"gpu_policy", unloads ? "unload" : "keep"}, {"seconds", seconds_since(began)}}}})};
}

HttpResponse Painter::show_file(const HttpRequest& request) const {
  const std::string name = request.path.substr(request.path.rfind('/') + 1);
  std::optional<std::string> image =
      options_ ? Gallery(options_->folder, options_->kept_files).find(name) : std::nullopt;
  if (!image) throw HttpError(404, "there is no such image; only the latest are kept");
  return {.text = std::move(*image), .text_type = "image/png"};
}

HttpResponse image_error(const std::exception& error) {
  HttpResponse response = openai_error(error);
  if (response.status != 404 && response.status != 500) return response;
  Json body = Json::parse(response.json);
  body["error"]["code"] = response.status == 404 ? "images_not_set_up" : "image_generation_failed";
  response.json = to_text(body);
  return response;
}

}  // namespace varve::painting
