#include "server/responses_requests.h"

#include <utility>

#include "server/chat_fields.h"
#include "text/jinja/json.h"

namespace varve {
namespace {

constexpr const char* kFreeFormSchema =
    R"({"type":"object","properties":{"input":{"type":"string"}},"required":["input"]})";

std::string prefix_of(const std::string& group) { return group.empty() ? "" : group + "."; }

/// Another server's encrypted thinking is of no use.
std::string read_reasoning(const Field& item) {
  std::string text;
  for (const Field& part : item["content"].items()) text += part["text"].text_or("");
  const std::string sealed = item["encrypted_content"].text_or("");
  return text.empty() && sealed.starts_with(kOwnReasoning) ? sealed.substr(kOwnReasoning.size()) : text;
}

class ResponsesReader {
 public:
  explicit ResponsesReader(const Field& body) {
    for (const char* name : {"previous_response_id", "conversation"}) {
      if (body[name]) body[name].refuse("is not supported, as no responses are stored; send all of it in input");
    }
    if (body["background"].flag_or(false)) body["background"].refuse("is not supported; stream the response instead");

    read_thinking(body, chat_);
    read_tools(body["tools"], "");
    chat_.tool_choice = read_tool_choice(body);
    read_answer_format(body["text"]["format"], chat_);
    for (const Field& extra : body["include"].items()) {
      if (extra.text() == "reasoning.encrypted_content") settings_.encrypted_reasoning = true;
    }
    settings_.echoed =
        message(R"({{"tools":{},"tool_choice":{},"parallel_tool_calls":{}}})", body["tools"].json_or("[]"),
                body["tool_choice"].json_or(R"("auto")"), chat_.tool_choice.parallel);

    if (const Field text = body["instructions"]) messages().push_back({.role = Role::kSystem, .parts = {text.text()}});
    read_input(body["input"]);
  }

  ResponsesRequest take() { return {std::move(chat_), std::move(settings_)}; }

 private:
  std::vector<Message>& messages() { return chat_.conversation.messages; }

  void read_tools(const Field& list, const std::string& group) {
    for (const Field& tool : list.items()) {
      const std::string type = tool["type"].text_or("function");
      if (type == "namespace") {
        read_tools(tool["tools"], tool["name"].text());
      } else if (type == "function" || type == "custom") {
        read_tool(tool, {group, tool["name"].text(), type == "custom"});
      } else {
        skip(tool["type"], chat_);
      }
    }
  }

  void read_tool(const Field& tool, const ClientTool& known_as) {
    const std::string flat = prefix_of(known_as.group) + known_as.name;
    if (!settings_.tools.emplace(flat, known_as).second) return;
    if (!known_as.free_form) {
      add_function(chat_, tool, tool["parameters"], prefix_of(known_as.group));
      return;
    }
    std::string description = tool["description"].text_or("");
    if (const Field grammar = tool["format"]["definition"]) {
      description += message("\n\nThe input must follow this {} grammar:\n{}", tool["format"]["syntax"].text_or("lark"),
                             grammar.text());
    }
    // The text stays text, whatever the model calls the parameter.
    add_tool(chat_, flat, description, kFreeFormSchema).schema = R"({"additionalProperties":{"type":"string"}})";
  }

  void read_input(const Field& input) {
    if (input.is_text()) return messages().push_back({.role = Role::kUser, .parts = {input.text()}});
    if (!input.is_list() || input.size() == 0) input.refuse("is required, and must be a string or an array of items");
    for (const Field& item : input.items()) read_item(item);
    if (messages().empty()) input.refuse("holds no item that can be served");
  }

  void read_item(const Field& item) {
    const std::string type = item["type"].text_or("message");
    if (type == "message") {
      read_message(item);
    } else if (type == "reasoning") {
      const bool answered = !reply().parts.empty() || !reply().tool_calls.empty();
      if (answered) messages().push_back({.role = Role::kAssistant});
      reply().reasoning += read_reasoning(item);
    } else if (type == "function_call") {
      add_call(item, read_arguments(item["arguments"]));
    } else if (type == "custom_tool_call") {
      add_call(item, jinja::to_json(jinja::Mapping{{"input", item["input"].text()}}));
    } else if (type == "function_call_output" || type == "custom_tool_call_output") {
      Message result{.role = Role::kTool};
      read_parts(item["output"], result, chat_);
      result.tool_call_id = item["call_id"].text_or("");
      messages().push_back(std::move(result));
    } else if (type == "additional_tools") {
      read_tools(item["tools"], "");
    } else if (type == "item_reference") {
      item["type"].refuse(
          "is item_reference, but no responses are stored; set store to false and send the item itself");
    } else {
      skip(item["type"], chat_);
    }
  }

  void read_message(const Field& item) {
    const Role role = read_role(item["role"]);
    Message& read = role == Role::kAssistant ? reply() : messages().emplace_back(Message{.role = role});
    read_parts(item["content"], read, chat_);
  }

  void add_call(const Field& item, std::string arguments) {
    const std::string name = prefix_of(item["namespace"].text_or("")) + item["name"].text();
    reply().tool_calls.push_back({item["call_id"].text_or(""), name, std::move(arguments)});
  }

  /// One reply comes back as several items.
  Message& reply() {
    if (messages().empty() || messages().back().role != Role::kAssistant)
      messages().push_back({.role = Role::kAssistant});
    return messages().back();
  }

  ChatRequest chat_;
  ResponsesSettings settings_;
};

}  // namespace

ResponsesRequest read_responses_request(const Field& body) { return ResponsesReader(body).take(); }

}  // namespace varve
