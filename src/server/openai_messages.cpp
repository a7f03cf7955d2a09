#include "server/openai_messages.h"

#include "base/error.h"

namespace varve {
namespace {

Role read_role(const Field& field) {
  const std::string& role = field.text();
  if (role == "system" || role == "developer") return Role::kSystem;
  if (role == "user") return Role::kUser;
  if (role == "assistant") return Role::kAssistant;
  if (role == "tool") return Role::kTool;
  field.refuse("must be system, developer, user, assistant or tool");
}

std::vector<std::string> read_parts(const Field& content) {
  if (content.is_text()) return {content.text()};
  if (!content.is_list()) content.refuse("must be a string or an array of text parts");
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < content.size(); ++i) {
    const Field part = content.at(i);
    if (const Field type = part["type"]; type.text() != "text") {
      type.refuse(message("is {:.40}, but only text is supported: no images, audio or files", type.text()));
    }
    parts.push_back(part["text"].text());
  }
  return parts;
}

ToolCall read_tool_call(const Field& call) {
  const Field function = call["function"];
  const Field arguments = function["arguments"];
  return {.id = call["id"].text_or(""),
          .name = function["name"].text(),
          .arguments = arguments && !arguments.is_text() ? arguments.object_text() : arguments.text_or("")};
}

Message read_message(const Field& field) {
  Message read{.role = read_role(field["role"])};
  if (field["content"] || read.role != Role::kAssistant) read.parts = read_parts(field["content"]);
  read.reasoning = field["reasoning_content"].otherwise(field["reasoning"]).text_or("");
  read.tool_call_id = field["tool_call_id"].text_or("");
  const Field calls = field["tool_calls"];
  for (std::size_t i = 0; i < calls.size(); ++i) read.tool_calls.push_back(read_tool_call(calls.at(i)));
  return read;
}

TemplateOptions read_options(const Field& body) {
  TemplateOptions options{.add_generation_prompt = body["add_generation_prompt"].flag_or(true)};
  if (const Field thinking = body["enable_thinking"]) options.enable_thinking = thinking.flag_or(true);
  if (const Field effort = body["reasoning_effort"]) options.reasoning_effort = effort.text();
  if (const Field arguments = body["chat_template_kwargs"]) {
    options.arguments = arguments.object_text();
    // Only checked: to a template, the string "false" is true.
    for (const char* name : {"enable_thinking", "preserve_thinking"}) arguments[name].flag_or(true);
  }
  return options;
}

}  // namespace

Conversation read_conversation(const Field& body) {
  Conversation conversation{.options = read_options(body)};

  const Field messages = body["messages"];
  if (messages.size() == 0) messages.refuse("is required, and must hold at least one message");
  for (std::size_t i = 0; i < messages.size(); ++i) conversation.messages.push_back(read_message(messages.at(i)));

  const Field tools = body["tools"];
  for (std::size_t i = 0; i < tools.size(); ++i) {
    const Field tool = tools.at(i);
    conversation.tools.push_back({.name = tool["function"]["name"].text(), .definition = tool.object_text()});
  }
  return conversation;
}

}  // namespace varve
