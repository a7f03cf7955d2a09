#include "server/reply_writer.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "engine/sampling_defaults.h"

namespace varve {
namespace {

void stream_reply(Generation& generation, ReplyWriter& writer, const HttpStream& http) {
  const auto send = [&](const std::string& events) {
    if (!events.empty()) http.send(events);
  };
  try {
    send(writer.opening(generation.prompt_tokens()));
    send(writer.closing(
        generation.deliver({[&](const ReplyPiece& piece) { send(writer.more(piece)); }, http.connected})));
  } catch (const std::exception& error) {
    send(writer.failure(error));
  }
}

}  // namespace

HttpResponse respond(const HttpRequest& http, ServedModel& model, GenerationRequest request,
                     std::shared_ptr<ReplyWriter> writer) {
  const bool streamed = request.stream;
  const auto generation = std::make_shared<Generation>(model, std::move(request));
  if (streamed) {
    return {.stream_events = [generation, writer = std::move(writer)](const HttpStream& stream) {
      stream_reply(*generation, *writer, stream);
    }};
  }
  ReplyPiece all;
  const Outcome outcome = generation->deliver({[&](const ReplyPiece& piece) { all.append(piece); }, http.connected});
  return {.json = writer->whole(all, outcome)};
}

std::string new_id(std::string_view prefix) { return message("{}{:016x}", prefix, random_seed()); }

std::string typed_event(std::string_view type, const Json& fields) {
  Json event = {{"type", type}};
  event.update(fields);
  return message("event: {}\ndata: {}\n\n", type, to_text(event));
}

Json timings(const RequestWork& work) {
  const auto milliseconds_each = [](double rate) { return rate > 0 ? 1000 / rate : 0; };
  return {{"cache_n", work.reused_tokens},
          {"prompt_n", work.read_tokens},
          {"prompt_ms", 1000 * work.prompt_seconds},
          {"prompt_per_token_ms", milliseconds_each(work.prompt_rate())},
          {"prompt_per_second", work.prompt_rate()},
          {"predicted_n", work.reply_tokens},
          {"predicted_ms", 1000 * work.reply_seconds},
          {"predicted_per_token_ms", milliseconds_each(work.reply_rate())},
          {"predicted_per_second", work.reply_rate()},
          {"draft_n", work.drafted},
          {"draft_n_accepted", work.accepted}};
}

std::string explanation(const std::exception& error) {
  const std::string text = error.what();
  const auto* request = dynamic_cast<const RequestError*>(&error);
  return request != nullptr && text.find(request->field()) == text.npos ? request->field() + ": " + text : text;
}

}  // namespace varve
