#include <memory>
#include <utility>

#include "server/openai_replies.h"
#include "server/openai_requests.h"
#include "server/routes.h"

namespace varve {
namespace {

/// A request that the engine has accepted, and how to answer it.
class Answer {
 public:
  Answer(OpenAiRoute route, OpenAiRequest request, ServedModel& model)
      : opening_{.text = {.content = std::move(request.echo)}},
        stream_usage_(request.stream_usage),
        reply_(route, model),
        generation_(model, std::move(request.generation)) {}

  std::string whole(const HttpRequest& http) {
    ReplyPiece all = opening_;
    const Outcome outcome = generation_.deliver({[&](const ReplyPiece& piece) { all.append(piece); }, http.connected});
    return reply_.whole(all, outcome);
  }

  void stream(const HttpStream& http) {
    const auto send = [&](const std::string& data) { http.send("data: " + data + "\n\n"); };
    try {
      send(reply_.chunk(opening_));
      const Outcome outcome =
          generation_.deliver({[&](const ReplyPiece& piece) { send(reply_.chunk(piece)); }, http.connected});
      send(reply_.closing_chunk(outcome));
      if (stream_usage_) send(reply_.usage_chunk(outcome));
      send("[DONE]");
    } catch (const std::exception& error) {
      send(openai_error(error).json);
    }
  }

 private:
  ReplyPiece opening_;
  bool stream_usage_;
  OpenAiReply reply_;
  Generation generation_;
};

HttpResponse respond(OpenAiRoute route, OpenAiRequest request, const HttpRequest& http, ServedModel& model) {
  const bool streamed = request.stream;
  const auto answer = std::make_shared<Answer>(route, std::move(request), model);
  if (streamed) return {.stream_events = [answer](const HttpStream& stream) { answer->stream(stream); }};
  return {.json = answer->whole(http)};
}

}  // namespace

HttpResponse complete_text(const HttpRequest& request, ServedModel& model) {
  OpenAiRequest read = read_completion_request(JsonBody(request.read_body()).root(), model);
  return respond(OpenAiRoute::kCompletions, std::move(read), request, model);
}

HttpResponse complete_chat(const HttpRequest& request, ServedModel& model) {
  OpenAiRequest read = read_chat_request(JsonBody(request.read_body()).root(), model);
  return respond(OpenAiRoute::kChat, std::move(read), request, model);
}

}  // namespace varve
