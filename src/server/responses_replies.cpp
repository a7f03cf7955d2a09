#include "server/responses_replies.h"

#include <ctime>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "engine/engine.h"
#include "text/jinja/json.h"

namespace varve {
namespace {

using enum ReplyPart::Kind;

/// Takes the first argument's string out of a call's JSON as that arrives, in pieces that split no escape.
class FirstString {
 public:
  std::string push(std::string_view json) {
    constexpr int kOpeningQuote = 3;  // after the two of the key
    std::string literal;
    for (std::size_t at = 0; at < json.size(); ++at) {
      const std::string_view unit = json.substr(at, json[at] == '\\' ? 2 : 1);
      at += unit.size() - 1;
      if (unit == "\"") {
        ++quotes_;
      } else if (quotes_ == kOpeningQuote) {
        literal += unit;
      }
    }
    return jinja::from_json('"' + literal + '"').string();
  }

 private:
  int quotes_ = 0;
};

/// One item of the output, while it is being written.
struct Item {
  ReplyPart::Kind kind;
  ClientTool tool;
  std::string id, call_id, text;
  FirstString input;

  /// How the names of its events begin.
  std::string events() const {
    if (kind != kCall) return kind == kReasoning ? "response.reasoning_text" : "response.output_text";
    return tool.free_form ? "response.custom_tool_call_input" : "response.function_call_arguments";
  }

  const char* text_key() const {
    if (kind != kCall) return "text";
    return tool.free_form ? "input" : "arguments";
  }

  Json content_part() const {
    if (kind == kReasoning) return {{"type", "reasoning_text"}, {"text", text}};
    return {{"type", "output_text"}, {"text", text}, {"annotations", Json::array()}, {"logprobs", Json::array()}};
  }

  Json json(const char* status) const {
    Json item = {{"id", id}, {"status", status}};
    if (kind == kReasoning) item.update({{"type", "reasoning"}, {"summary", Json::array()}});
    if (kind == kContent) item.update({{"type", "message"}, {"role", "assistant"}});
    if (kind != kCall) {
      item["content"] = text.empty() ? Json::array() : Json::array({content_part()});
      return item;
    }
    item.update({{"type", tool.free_form ? "custom_tool_call" : "function_call"},
                 {"call_id", call_id},
                 {"name", tool.name},
                 {text_key(), text}});
    if (!tool.group.empty()) item["namespace"] = tool.group;
    return item;
  }
};

/// The whole response is the last state of the streamed one.
class ResponsesWriter final : public ReplyWriter {
 public:
  ResponsesWriter(std::string model_name, ResponsesSettings settings)
      : settings_(std::move(settings)),
        response_({{"id", new_id("resp_")},
                   {"object", "response"},
                   {"created_at", std::time(nullptr)},
                   {"model", std::move(model_name)},
                   {"status", "in_progress"},
                   {"error", nullptr},
                   {"incomplete_details", nullptr},
                   {"store", false},
                   {"output", Json::array()},
                   {"usage", nullptr}}) {
    response_.update(JsonBody(settings_.echoed).json());
  }

  std::string whole(const ReplyPiece& reply, const Outcome& outcome) override {
    more(reply);
    closing(outcome);
    return to_text(response_);
  }

  std::string opening(int /*prompt_tokens*/) override {
    const std::string created = state_event("response.created");
    return created + state_event("response.in_progress");
  }

  std::string more(const ReplyPiece& piece) override {
    if (piece.text.empty()) return state_event("response.in_progress");
    std::string events;
    for (const ReplyPart& part : piece.text.parts()) {
      if (!open_ || !part.continues(open_->kind)) {
        events += close_item("completed");
        events += open_item(part);
      }
      const std::string text = open_->tool.free_form ? open_->input.push(part.text) : part.text;
      open_->text += text;
      if (!text.empty()) events += text_event(".delta", "delta", text);
    }
    return events;
  }

  std::string closing(const Outcome& outcome) override {
    const bool cut = outcome.ending == Ending::kLength || outcome.ending == Ending::kLoop;
    const char* status = cut ? "incomplete" : "completed";
    const std::string events = close_item(status);
    const RequestWork& work = outcome.work;
    response_["status"] = status;
    if (cut) response_["incomplete_details"] = {{"reason", "max_output_tokens"}};
    response_["usage"] = {{"input_tokens", work.prompt_tokens},
                          {"input_tokens_details", {{"cached_tokens", work.reused_tokens}}},
                          {"output_tokens", work.reply_tokens},
                          {"output_tokens_details", {{"reasoning_tokens", outcome.reasoning_tokens}}},
                          {"total_tokens", work.prompt_tokens + work.reply_tokens}};
    response_["timings"] = timings(work);
    return events + state_event(message("response.{}", status));
  }

  std::string failure(const std::exception& error) override {
    const bool overflow = dynamic_cast<const ContextOverflow*>(&error) != nullptr;
    response_["status"] = "failed";
    response_["error"] = {{"code", overflow ? "context_length_exceeded" : "server_error"},
                          {"message", explanation(error)}};
    return state_event("response.failed");
  }

 private:
  std::string event(const std::string& type, Json fields) {
    fields["sequence_number"] = sequence_++;
    return typed_event(type, fields);
  }

  std::string state_event(const std::string& type) { return event(type, {{"response", response_}}); }

  std::string item_event(const std::string& type, Json item) {
    return event(type, {{"output_index", response_["output"].size()}, {"item", std::move(item)}});
  }

  std::string inner_event(const std::string& type, Json fields) {
    fields.update({{"item_id", open_->id}, {"output_index", response_["output"].size()}});
    if (open_->kind != kCall) fields["content_index"] = 0;
    return event(type, std::move(fields));
  }

  std::string text_event(const char* stage, const char* key, const std::string& text) {
    Json fields = {{key, text}};
    if (open_->kind == kContent) fields["logprobs"] = Json::array();
    if (key == std::string_view("arguments")) fields["name"] = open_->tool.name;
    return inner_event(open_->events() + stage, std::move(fields));
  }

  std::string part_event(const char* type) {
    return open_->kind == kCall ? "" : inner_event(type, {{"part", open_->content_part()}});
  }

  std::string open_item(const ReplyPart& part) {
    Item& item = open_.emplace(Item{.kind = part.kind});
    if (part.kind == kCall) {
      const auto declared = settings_.tools.find(part.name);
      item.tool = declared != settings_.tools.end() ? declared->second : ClientTool{.name = part.name};
      item.id = new_id(item.tool.free_form ? "ctc_" : "fc_");
      item.call_id = new_id("call_");
    } else {
      item.id = new_id(part.kind == kReasoning ? "rs_" : "msg_");
    }
    const std::string added = item_event("response.output_item.added", item.json("in_progress"));
    return added + part_event("response.content_part.added");
  }

  std::string close_item(const char* status) {
    if (!open_) return "";
    Json item = open_->json(status);
    if (open_->kind == kReasoning && settings_.encrypted_reasoning) {
      item["encrypted_content"] = std::string(kOwnReasoning) + open_->text;
    }
    std::string events = text_event(".done", open_->text_key(), open_->text);
    events += part_event("response.content_part.done");
    events += item_event("response.output_item.done", item);
    response_["output"].push_back(std::move(item));
    return events;
  }

  ResponsesSettings settings_;
  Json response_;
  std::optional<Item> open_;
  int sequence_ = 0;
};

}  // namespace

std::shared_ptr<ReplyWriter> responses_writer(std::string model_name, ResponsesSettings settings) {
  return std::make_shared<ResponsesWriter>(std::move(model_name), std::move(settings));
}

}  // namespace varve
