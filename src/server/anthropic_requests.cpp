#include "server/anthropic_requests.h"

#include <map>
#include <utility>

#include "server/chat_fields.h"
#include "text/jinja/json.h"

namespace varve {
namespace {

/// Claude Code opens its system text with a line that changes from one request or conversation to the next.
void remove_billing_line(std::string& text) {
  if (!text.starts_with("x-anthropic-billing-header:")) return;
  const std::size_t end = text.find('\n');
  text.erase(0, end == text.npos ? end : end + 1);
}

class MessagesReader {
 public:
  explicit MessagesReader(const Field& body) {
    read_thinking(body, chat_);
    TemplateOptions& options = chat_.conversation.options;
    // In this API a model thinks only when it is asked to.
    if (!options.enable_thinking && !options.reasoning_effort && !body["chat_template_kwargs"]["reasoning_effort"]) {
      options.enable_thinking = false;
    }
    for (const Field& tool : body["tools"].items()) read_tool(tool);
    chat_.tool_choice = read_tool_choice(body);
    chat_.strict_schema = true;  // this API knows no other kind
    read_answer_format(body["output_config"]["format"].otherwise(body["output_format"]), chat_);

    if (const Field system = body["system"]) read_system(system);
    const Field list = body["messages"];
    if (list.size() == 0) list.refuse("is required, and must hold at least one message");
    for (const Field& field : list.items()) read_message(field);
    take_prefill();
  }

  ChatRequest take() { return std::move(chat_); }

 private:
  std::vector<Message>& messages() { return chat_.conversation.messages; }

  void read_tool(const Field& field) {
    if (field["type"].text_or("custom") != "custom") return skip(field["type"], chat_);
    Tool& tool = add_function(chat_, field, field["input_schema"]);
    tool.deferred = field["defer_loading"].flag_or(false);
    if (tool.deferred) unloaded_.emplace(tool.name, tool.definition);
  }

  /// Each block is a paragraph, and so a message: those are joined by line breaks.
  void read_system(const Field& system) {
    Message all;
    read_parts(system, all, chat_);
    if (!all.images.empty()) system.refuse("cannot hold an image");
    for (std::string& text : all.parts) {
      remove_billing_line(text);
      if (!text.empty()) messages().push_back({.role = Role::kSystem, .parts = {std::move(text)}});
    }
  }

  void read_message(const Field& field) {
    Message read{.role = read_role(field["role"])};
    const Field content = field["content"];
    const std::size_t earlier = messages().size();
    if (content.is_list()) {
      for (const Field& block : content.items()) read_block(block, read);
    } else {
      read_parts(content, read, chat_);
    }
    const bool only_results = messages().size() > earlier && read.text().empty() && read.images.empty();
    if (!only_results) messages().push_back(std::move(read));
  }

  /// Results become messages at once, and so come before the text that is beside them.
  void read_block(const Field& block, Message& read) {
    const std::string type = block["type"].text();
    if (type == "thinking") {
      read.reasoning += block["thinking"].text();
    } else if (type == "tool_use") {
      read.tool_calls.push_back({block["id"].text_or(""), block["name"].text(), read_arguments(block["input"])});
    } else if (type == "tool_result") {
      messages().push_back(read_result(block));
    } else if (type != "redacted_thinking") {
      read_content(block, read);
    }
  }

  Message read_result(const Field& block) {
    Message result{.role = Role::kTool};
    result.tool_call_id = block["tool_use_id"].text_or("");
    const Field content = block["content"];
    if (content.is_text()) {
      result.parts = {content.text()};
    } else {
      for (const Field& part : content.items()) read_content(part, result);
    }
    return result;
  }

  /// The first reference to a deferred tool shows its definition.
  void read_content(const Field& block, Message& read) {
    if (block["type"].text() != "tool_reference") return read_part(block, read, chat_);
    const std::string name = block["tool_name"].text();
    const auto tool = unloaded_.extract(name);
    read.parts.push_back((tool ? jinja::to_json(jinja::from_json(tool.mapped())) : name) + "\n");
  }

  /// Text from the assistant at the very end is the start of the reply, which leaves no room for thinking.
  void take_prefill() {
    const Message& last = messages().back();
    if (last.role != Role::kAssistant || !last.tool_calls.empty() || messages().size() == 1) return;
    chat_.conversation.prefill = last.text();
    if (!chat_.conversation.prefill.empty()) chat_.conversation.options.enable_thinking = false;
    messages().pop_back();
  }

  ChatRequest chat_;
  std::map<std::string, std::string> unloaded_;  // the definitions of deferred tools, by name
};

}  // namespace

ChatRequest read_anthropic_chat(const Field& body) { return MessagesReader(body).take(); }

}  // namespace varve
