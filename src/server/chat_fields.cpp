#include "server/chat_fields.h"

#include <algorithm>
#include <cctype>
#include <limits>

#include "text/jinja/json.h"

namespace varve {
namespace {

constexpr std::size_t kMaxToolNameBytes = 200;

std::string as_json(const std::string& text) { return jinja::to_json(text); }

void read_switch(const Field& body, TemplateOptions& options) {
  const Field reasoning = body["reasoning"], thinking = body["thinking"];
  if (const Field flag = body["enable_thinking"].otherwise(reasoning["enabled"])) {
    options.enable_thinking = flag.flag_or(true);
  }
  if (thinking.is_flag()) {
    options.enable_thinking = thinking.flag_or(true);
  } else if (const Field type = thinking["type"]) {
    options.enable_thinking = type.text() != "disabled" && options.enable_thinking.value_or(true);
  }
  const Field effort =
      body["reasoning_effort"].otherwise(reasoning["effort"]).otherwise(body["output_config"]["effort"]);
  if (effort) options.reasoning_effort = effort.text();
  if (options.reasoning_effort == "none" || options.reasoning_effort == "off") options.enable_thinking = false;
}

std::optional<int> read_budget(const Field& body) {
  Field budget = body["thinking"].is_flag()
                     ? body["reasoning"]["max_tokens"]
                     : body["thinking"]["budget_tokens"].otherwise(body["reasoning"]["max_tokens"]);
  for (const char* name :
       {"reasoning_budget_tokens", "thinking_token_budget", "thinking_budget", "thinking_budget_tokens"}) {
    budget = budget.otherwise(body[name]).otherwise(body["chat_template_kwargs"][name]);
  }
  if (!budget) return std::nullopt;
  return static_cast<int>(budget.integer(-1, std::numeric_limits<int>::max()));
}

ToolChoice::Mode read_mode(const Field& field) {
  const std::string& mode = field.text();
  if (mode == "auto") return ToolChoice::Mode::kAuto;
  if (mode == "none") return ToolChoice::Mode::kNone;
  if (mode == "required" || mode == "any") return ToolChoice::Mode::kRequired;
  field.refuse("must be auto, none or required, or name a tool");
}

std::string chosen_name(const Field& choice) {
  const std::string group = choice["namespace"].text_or("");
  return (group.empty() ? "" : group + ".") + choice["function"].otherwise(choice)["name"].text();
}

/// Nothing for one that is known only by an id, since no files are stored.
std::optional<ShownImage> image_in(const Field& part, std::size_t index) {
  const std::string type = part["type"].text();
  const auto at = [&](const Field& field, const std::string& prefix = "") {
    return ShownImage{index, prefix + field.text(), field.path()};
  };
  if (type == "image_url" || (type == "input_image" && (part["image_url"] || !part["file_id"]))) {
    const Field url = part["image_url"];
    return at(url.is_text() || !url ? url : url["url"]);
  }
  if (type != "image") return std::nullopt;
  const Field source = part["source"];
  const std::string kind = source["type"].text_or("file");
  if (kind == "file") return std::nullopt;
  return kind == "url" ? at(source["url"]) : at(source["data"], "data:;base64,");
}

std::string text_of(const Field& part, ChatRequest& chat) {
  const std::string type = part["type"].text();
  if (type == "text" || type == "input_text" || type == "output_text") return part["text"].text();
  if (type == "refusal") return part["refusal"].text();
  if (type == "document" && part["source"]["type"].text_or("") == "text") return part["source"]["data"].text();
  skip(part["type"], chat);
  for (const char* medium : {"image", "audio", "video", "file", "document"}) {
    if (type.find(medium) != type.npos) return message("[{} left out: this server cannot read it]", medium);
  }
  return "";
}

}  // namespace

void read_thinking(const Field& body, ChatRequest& chat) {
  TemplateOptions& options = chat.conversation.options;
  read_switch(body, options);
  if (const Field arguments = body["chat_template_kwargs"]) {
    options.arguments = arguments.object_text();
    // Only checked: to a template, the string "false" is true.
    for (const char* name : {"enable_thinking", "preserve_thinking"}) arguments[name].flag_or(true);
  }
  chat.thinking_budget = read_budget(body);
}

Role read_role(const Field& field) {
  const std::string& role = field.text();
  if (role == "system" || role == "developer") return Role::kSystem;
  if (role == "user") return Role::kUser;
  if (role == "assistant") return Role::kAssistant;
  if (role == "tool") return Role::kTool;
  field.refuse("must be system, developer, user, assistant or tool");
}

void skip(const Field& type, ChatRequest& chat) {
  const std::string& name = type.text();
  const bool is_a_word = std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
  chat.skipped.insert(is_a_word ? name.substr(0, 40) : "another type");
}

void read_part(const Field& part, Message& read, ChatRequest& chat) {
  std::optional<ShownImage> image = image_in(part, read.parts.size());
  read.parts.push_back(image ? "" : text_of(part, chat));
  if (image) read.images.push_back(*std::move(image));
}

void read_parts(const Field& content, Message& read, ChatRequest& chat) {
  if (content.is_text()) return read.parts.push_back(content.text());
  if (!content.is_list()) content.refuse("must be a string or an array of parts");
  for (const Field& part : content.items()) read_part(part, read, chat);
}

std::string read_arguments(const Field& arguments) {
  return arguments && !arguments.is_text() ? arguments.object_text() : arguments.text_or("");
}

std::string read_schema(const Field& schema) {
  std::string json = schema.object_text();
  if (json.size() > kMaxSchemaBytes)
    schema.refuse(message("has {} bytes; the limit is {}", json.size(), kMaxSchemaBytes));
  return json;
}

Tool& add_tool(ChatRequest& chat, const std::string& name, const std::string& description, const std::string& schema) {
  std::vector<Tool>& tools = chat.conversation.tools;
  if (tools.size() == kMaxTools) throw RequestError("tools", message("tools may hold {} at most", kMaxTools));
  if (name.empty() || name.size() > kMaxToolNameBytes || name.find_first_of("<>\n\"'") != name.npos) {
    throw RequestError("tools",
                       message("tools must have names of 1 to {} bytes, without quotes, angle brackets or line "
                               "breaks; that of tool {} is not one",
                               kMaxToolNameBytes, tools.size() + 1));
  }
  std::string function = R"("name":)" + as_json(name);
  if (!description.empty()) function += R"(,"description":)" + as_json(description);
  if (!schema.empty()) function += R"(,"parameters":)" + schema;
  return tools.emplace_back(Tool{name, R"({"type":"function","function":{)" + function + "}}", schema});
}

Tool& add_function(ChatRequest& chat, const Field& function, const Field& schema, const std::string& prefix) {
  Tool& tool = add_tool(chat, prefix + function["name"].text(), function["description"].text_or(""),
                        schema ? read_schema(schema) : "");
  tool.strict = function["strict"].flag_or(false);
  return tool;
}

ToolChoice read_tool_choice(const Field& body) {
  ToolChoice read{.parallel = body["parallel_tool_calls"].flag_or(true)};
  const Field choice = body["tool_choice"];
  if (choice.is_text()) read.mode = read_mode(choice);
  if (!choice || choice.is_text()) return read;

  if (choice["disable_parallel_tool_use"].flag_or(false)) read.parallel = false;
  const std::string type = choice["type"].text();
  if (type == "allowed_tools") {
    const Field allowed = choice["allowed_tools"].otherwise(choice);
    read.mode = read_mode(allowed["mode"]);
    for (const Field& tool : allowed["tools"].items()) {
      const std::string kind = tool["type"].text_or("function");
      if (kind == "function" || kind == "custom") read.names.push_back(chosen_name(tool));  // hosted ones are skipped
    }
    if (read.names.empty()) {
      if (read.mode == ToolChoice::Mode::kRequired) allowed["tools"].refuse("must name a tool, as a call is required");
      read.mode = ToolChoice::Mode::kNone;
    }
  } else if (type == "function" || type == "tool" || type == "custom") {
    read = {ToolChoice::Mode::kRequired, {chosen_name(choice)}, false};
  } else {
    read.mode = read_mode(choice["type"]);
  }
  return read;
}

void read_answer_format(const Field& format, ChatRequest& chat) {
  if (!format) return;
  const std::string type = format["type"].text();
  if (type == "text") return;
  if (type != "json_object" && type != "json_schema") format["type"].refuse("must be text, json_object or json_schema");
  const Field described = format["json_schema"].otherwise(format), schema = described["schema"];
  chat.strict_schema = described["strict"].flag_or(chat.strict_schema);
  chat.answer_schema = schema || type == "json_schema" ? read_schema(schema) : R"({"type":"object"})";
}

}  // namespace varve
