#include <utility>

#include "server/anthropic_replies.h"
#include "server/anthropic_requests.h"
#include "server/generation_fields.h"
#include "server/openai_replies.h"
#include "server/openai_requests.h"
#include "server/responses_replies.h"
#include "server/routes.h"

namespace varve {
namespace {

GenerationRequest read_generation(const Field& body, ChatRequest chat, ServedModel& model) {
  GenerationRequest generation = prepare(std::move(chat), model);
  read_generation_fields(body, model.tokenizer(), generation);
  return generation;
}

}  // namespace

HttpResponse complete_text(const HttpRequest& request, ServedModel& model) {
  OpenAiRequest read = read_completion_request(JsonBody(request.read_body()).root(), model);
  return respond(request, model, std::move(read.generation), completion_writer(model, read.stream_usage, read.echo));
}

HttpResponse complete_chat(const HttpRequest& request, ServedModel& model) {
  OpenAiRequest read = read_chat_request(JsonBody(request.read_body()).root(), model);
  return respond(request, model, std::move(read.generation), chat_writer(model, read.stream_usage));
}

HttpResponse create_message(const HttpRequest& request, ServedModel& model) {
  const JsonBody body(request.read_body());
  return respond(request, model, read_generation(body.root(), read_anthropic_chat(body.root()), model),
                 anthropic_writer(model.name()));
}

HttpResponse count_message_tokens(const HttpRequest& request, ServedModel& model) {
  const Prompt prompt = model.prompt(read_anthropic_chat(JsonBody(request.read_body()).root()).conversation);
  return {.json = message(R"({{"input_tokens":{}}})", prompt.tokens.size())};
}

HttpResponse create_response(const HttpRequest& request, ServedModel& model) {
  const JsonBody body(request.read_body());
  auto [chat, settings] = read_responses_request(body.root());
  const auto writer = responses_writer(model.name(), std::move(settings));

  // Codex leaves out the tools when it asks for a summary, just when the conversation is at its longest.
  if (chat.conversation.tools.empty() && chat.tool_choice.mode == ToolChoice::Mode::kAuto) {
    chat.tool_choice.mode = ToolChoice::Mode::kNone;
  }
  model.prompter().tools().restore_tools(chat.conversation);

  try {
    return respond(request, model, read_generation(body.root(), std::move(chat), model), writer);
  } catch (const ContextOverflow& overflow) {
    if (!body.root()["stream"].flag_or(false)) throw;
    // It compacts on this event, and gives up on a 400.
    std::string events = writer->opening(0);
    events += writer->failure(overflow);
    return {.stream_events = [events](const HttpStream& stream) { stream.send(events); }};
  }
}

}  // namespace varve
