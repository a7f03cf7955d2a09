#include "server/anthropic_replies.h"

#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "text/jinja/json.h"

namespace varve {
namespace {

using enum ReplyPart::Kind;

/// Clients insist on one, and return it. It is never checked.
constexpr const char* kSignature = "dmFydmU=";

const char* error_type(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 413:
      return "request_too_large";
    case 429:
      return "rate_limit_error";
    case 503:
      return "overloaded_error";
    default:
      return status < 500 ? "invalid_request_error" : "api_error";
  }
}

const char* stop_reason(Ending ending) {
  if (ending == Ending::kEndToken) return "end_turn";
  if (ending == Ending::kToolCalls) return "tool_use";
  return ending == Ending::kStopString ? "stop_sequence" : "max_tokens";
}

Json stop(const Outcome& outcome) {
  return {{"stop_reason", stop_reason(outcome.ending)},
          {"stop_sequence", outcome.stop_string ? Json(*outcome.stop_string) : Json()}};
}

/// Here `input_tokens` leaves out those from the cache.
Json usage(const RequestWork& work) {
  return {{"input_tokens", work.prompt_tokens - work.reused_tokens},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", work.reused_tokens},
          {"output_tokens", work.reply_tokens}};
}

Json call_block(const std::string& name) { return {{"type", "tool_use"}, {"id", new_id("toolu_")}, {"name", name}}; }

/// JSON text is added to an object as it is, which keeps the digits of its numbers.
std::string with_member(const Json& object, std::string_view key, std::string_view json) {
  std::string text = to_text(object);
  text.pop_back();
  return message(R"({},"{}":{}}})", text, key, json);
}

std::string whole_block(const ReplyPart& part) {
  if (part.kind == kReasoning)
    return to_text({{"type", "thinking"}, {"thinking", part.text}, {"signature", kSignature}});
  if (part.kind == kContent) return to_text({{"type", "text"}, {"text", part.text}});
  // A call that was cut short gets no arguments, so that no client acts on half of them.
  return with_member(call_block(part.name), "input", jinja::try_from_json(part.text) ? part.text : "{}");
}

class AnthropicWriter final : public ReplyWriter {
 public:
  explicit AnthropicWriter(std::string model_name) : model_name_(std::move(model_name)) {}

  std::string whole(const ReplyPiece& reply, const Outcome& outcome) override {
    std::string blocks;
    for (const ReplyPart& part : reply.text.parts()) blocks += (blocks.empty() ? "" : ",") + whole_block(part);
    return with_member(envelope(stop(outcome), outcome.work), "content", "[" + blocks + "]");
  }

  std::string opening(int prompt_tokens) override {
    Json begun = envelope({{"stop_reason", nullptr}, {"stop_sequence", nullptr}}, {.prompt_tokens = prompt_tokens});
    begun["content"] = Json::array();
    return typed_event("message_start", {{"message", std::move(begun)}});
  }

  /// One of Claude Code's timers ignores pings.
  std::string more(const ReplyPiece& piece) override {
    if (piece.text.empty()) return typed_event("ping", Json::object()) + (open_ ? text_delta("") : "");
    std::string events;
    for (const ReplyPart& part : piece.text.parts()) {
      if (!open_ || !part.continues(*open_)) {
        events += close_block();
        events += open_block(part);
      }
      if (!part.text.empty()) events += text_delta(part.text);
    }
    return events;
  }

  std::string closing(const Outcome& outcome) override {
    return close_block() + typed_event("message_delta", {{"delta", stop(outcome)}, {"usage", usage(outcome.work)}}) +
           typed_event("message_stop", Json::object());
  }

  std::string failure(const std::exception& error) override {
    return message("event: error\ndata: {}\n\n", anthropic_error(error).json);
  }

 private:
  Json envelope(const Json& stop_fields, const RequestWork& work) const {
    Json fields = {{"id", new_id("msg_")}, {"type", "message"}, {"role", "assistant"}, {"model", model_name_}};
    fields.update(stop_fields);
    fields["usage"] = usage(work);
    return fields;
  }

  std::string open_block(const ReplyPart& part) {
    open_ = part.kind;
    Json block = {{"type", "text"}, {"text", ""}};
    if (part.kind == kReasoning) block = {{"type", "thinking"}, {"thinking", ""}, {"signature", ""}};
    if (part.kind == kCall) (block = call_block(part.name))["input"] = Json::object();
    return typed_event("content_block_start", {{"index", ++index_}, {"content_block", std::move(block)}});
  }

  std::string delta(const char* type, const char* key, const std::string& text) const {
    return typed_event("content_block_delta", {{"index", index_}, {"delta", {{"type", type}, {key, text}}}});
  }

  std::string text_delta(const std::string& text) const {
    if (open_ == kReasoning) return delta("thinking_delta", "thinking", text);
    return open_ == kContent ? delta("text_delta", "text", text) : delta("input_json_delta", "partial_json", text);
  }

  std::string close_block() const {
    if (!open_) return "";
    return (open_ == kReasoning ? delta("signature_delta", "signature", kSignature) : "") +
           typed_event("content_block_stop", {{"index", index_}});
  }

  std::string model_name_;
  std::optional<ReplyPart::Kind> open_;  // of the block at `index_`
  int index_ = -1;
};

}  // namespace

std::shared_ptr<ReplyWriter> anthropic_writer(std::string model_name) {
  return std::make_shared<AnthropicWriter>(std::move(model_name));
}

HttpResponse anthropic_error(const std::exception& error) {
  const int status = status_of(error);
  const Json details = {{"type", error_type(status)}, {"message", explanation(error)}};
  return {.status = status, .json = to_text({{"type", "error"}, {"error", details}})};
}

}  // namespace varve
