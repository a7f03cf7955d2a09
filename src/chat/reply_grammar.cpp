#include "chat/reply_grammar.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

namespace varve {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kCommonRules = R"(
SPACE: /[ \n]{1,8}/
ANY: /(?s:.*)/
TEXT: ANY & ~/(?s:.*<function=.*)/
VALUE: ANY & ~/(?s:.*<\/parameter>.*)/
text_and_tag[lazy]: TEXT "<tool_call>"
any_arguments[lazy]: ANY "</function>\n</tool_call>"
)";

constexpr const char* kEndOfValue = R"("\n</parameter>\n")";

std::string literal(std::string_view text) { return Json(text).dump(); }

std::string either(const std::vector<std::string>& choices) {
  std::string joined;
  for (const std::string& choice : choices) joined += (joined.empty() ? "" : " | ") + choice;
  return "(" + joined + ")";
}

Json parse_schema(const std::string& text) {
  if (text.size() > kMostEnforcedSchemaBytes) fail("it has more than {} bytes", kMostEnforcedSchemaBytes);
  Json schema = Json::parse(text);
  if (!schema.is_object()) fail("it is not an object");
  return schema;
}

/// `options` are llguidance's.
std::string json_rule(Json schema, Json options) {
  options["coerce_one_of"] = true;
  schema["x-guidance"] = std::move(options);
  return "%json " + schema.dump();
}

/// Makes the references within `schema` point below `prefix`. True if there are any.
bool move_references(Json& schema, const std::string& prefix) {
  bool any = false;
  if (!schema.is_structured()) return any;
  if (const auto reference = schema.find("$ref"); reference != schema.end() && reference->is_string()) {
    auto& target = reference->get_ref<std::string&>();
    if (target.starts_with('#')) target.insert(1, prefix);
    any = true;
  }
  for (Json& part : schema) any |= move_references(part, prefix);
  return any;
}

/// A schema's pattern matches anywhere unless it is anchored, and a terminal matches all of its text.
std::string whole_match(std::string_view pattern) {
  const bool from_start = pattern.starts_with('^');
  const bool to_end = pattern.ends_with('$') && !pattern.ends_with("\\$");
  pattern = pattern.substr(from_start ? 1 : 0, pattern.size() - (from_start ? 1 : 0) - (to_end ? 1 : 0));
  std::string escaped;
  bool after_backslash = false;
  for (const char c : pattern) {
    if ((c == '/' || c == '\n') && !after_backslash) escaped += '\\';
    escaped += c == '\n' ? 'n' : c;
    after_backslash = c == '\\' && !after_backslash;
  }
  return message("/{}(?:{}){}/", from_start ? "" : "(?s:.*)", escaped, to_end ? "" : "(?s:.*)");
}

/// The arguments of a strict tool, in the order of its schema. A string is written bare, and any other value as JSON.
class StrictArguments {
 public:
  /// Adds the rules that it needs to `rules`, under names that end in `suffix`.
  StrictArguments(const CallableTool& tool, std::string suffix, std::string& rules)
      : root_(parse_schema(tool.parameters)), suffix_(std::move(suffix)), rules_(rules) {}

  std::string expansion() {
    const Json schema = flattened(root_, 0);
    if (schema.contains("anyOf") || schema.contains("oneOf")) fail("it must be one object, and no choice of several");
    const Json required = schema.value("required", Json::array());
    const Json properties = schema.value("properties", Json::object());
    std::string sequence;
    for (const auto& [name, property] : properties.items()) {
      std::vector<std::string> values;
      add_values(property, 0, values);
      const bool optional = std::find(required.begin(), required.end(), Json(name)) == required.end();
      if (values.empty() && optional) continue;
      if (values.empty()) fail("no value fits {}", name);
      sequence += message("({} {}){} ", literal("<parameter=" + name + ">\n"), either(values), optional ? "?" : "");
    }
    return sequence + literal("</function>\n</tool_call>");
  }

 private:
  /// With what `$ref` and `allOf` lead to merged in.
  Json flattened(Json schema, int depth) {
    constexpr int kDeepest = 32;
    constexpr int kMostSteps = 10'000;
    if (depth > kDeepest || ++steps_ > kMostSteps) fail("its references go round in a circle, or are too many");
    Json parts = schema.value("allOf", Json::array());
    if (schema.contains("$ref")) {
      const auto target = schema["$ref"].get<std::string>();
      if (!target.starts_with('#')) fail("it refers to another document");
      parts.push_back(root_.at(Json::json_pointer(target.substr(1))));
    }
    for (const char* key : {"$ref", "allOf", "$defs", "definitions"}) schema.erase(key);
    for (const Json& part : parts) merge(schema, flattened(part, depth + 1));
    return schema;
  }

  static void merge(Json& schema, const Json& other) {
    for (const auto& [key, value] : other.items()) {
      const bool is_note = key == "title" || key == "description" || key == "default" || key == "examples";
      if (!is_note && schema.value(key, value) != value) fail("it gives two values for {} of one argument", key);
      schema[key] = value;
    }
  }

  void add_values(const Json& given, int depth, std::vector<std::string>& values) {
    if (given == false) return;
    Json schema = flattened(given == true ? Json::object() : given, depth);
    for (const char* key : {"anyOf", "oneOf"}) {
      if (!schema.contains(key)) continue;
      const Json choices = schema[key];
      schema.erase(key);
      for (const Json& choice : choices) add_values({{"allOf", Json::array({choice, schema})}}, depth + 1, values);
      return;
    }
    if (schema.contains("const")) schema["enum"] = Json::array({schema["const"]});
    if (schema.contains("enum")) {
      for (const Json& value : schema["enum"]) {
        values.push_back(literal((value.is_string() ? value.get<std::string>() : value.dump()) + "\n</parameter>\n"));
      }
      return;
    }
    const Json types = schema.value("type", Json(schema.contains("properties") ? "object" : "string"));
    for (const Json& type : types) {
      schema["type"] = type;
      values.push_back(type == "string" ? bare_string(schema) : json_value(schema));
    }
  }

  std::string bare_string(const Json& schema) {
    std::string terminal = "VALUE";
    if (schema.contains("pattern")) terminal += " & " + whole_match(schema["pattern"].get<std::string>());
    if (schema.contains("minLength") || schema.contains("maxLength")) {
      const std::string most = schema.contains("maxLength") ? std::to_string(schema["maxLength"].get<int>()) : "";
      terminal += message(" & /(?s:.{{{},{}}})/", schema.value("minLength", 0), most);
    }
    return define("STRING", message("({}) {}", terminal, kEndOfValue));
  }

  std::string json_value(Json schema) {
    if (const std::string prefix = "/$defs/tool"; move_references(schema, prefix)) {
      move_references(schema["$defs"]["tool"] = root_, prefix);
    }
    const Json on_one_line = {{"whitespace_flexible", false}, {"item_separator", ", ?"}, {"key_separator", ": ?"}};
    return define("value", json_rule(std::move(schema), on_one_line)) + " " + kEndOfValue;
  }

  std::string define(std::string_view stem, const std::string& body) {
    constexpr std::size_t kMostGrammarBytes = 16 * kMostEnforcedSchemaBytes;
    if (rules_.size() > kMostGrammarBytes) fail("the strict tools together are too large");
    std::string name = message("{}_{}_{}", stem, suffix_, defined_++);
    rules_ += name + ": " + body + "\n";
    return name;
  }

  Json root_;
  std::string suffix_;
  std::string& rules_;
  int defined_ = 0;
  int steps_ = 0;
};

/// Defines `call`, which follows an opening tag.
void add_call_rules(const std::vector<CallableTool>& tools, std::string& rules) {
  std::vector<std::string> calls;
  for (const CallableTool& tool : tools) {
    try {
      const std::string arguments =
          tool.strict ? StrictArguments(tool, std::to_string(calls.size()), rules).expansion() : "any_arguments";
      calls.push_back(literal("\n<function=" + tool.name + ">\n") + " " + arguments);
    } catch (const std::exception& error) {
      throw RequestError("tools", message("the schema of {} cannot be enforced: {}", tool.name, error.what()));
    }
  }
  rules += "call: " + either(calls) + "\n";
}

void add_answer_rule(const std::string& schema, bool strict, std::string& rules) {
  try {
    // A model that is kept from what it wants to write may otherwise write spaces for ever.
    const Json options = {{"whitespace_pattern", R"([ \n\t]{1,64})"}, {"lenient", !strict}};
    rules += "answer: " + json_rule(parse_schema(schema), options) + "\n";
  } catch (const std::exception& error) {
    throw RequestError("response_format", message("the reply's schema cannot be enforced: {}", error.what()));
  }
}

void remove_patterns(Json& schema) {
  if (!schema.is_structured()) return;
  // A property that is called "pattern" has a schema there, and no string.
  if (const auto pattern = schema.find("pattern"); pattern != schema.end() && pattern->is_string())
    schema.erase(pattern);
  for (Json& part : schema) remove_patterns(part);
}

}  // namespace

std::array<std::string, 2> looser_schemas(const std::string& schema) {
  Json loose = Json::parse(schema, nullptr, /*allow_exceptions=*/false);
  if (!loose.is_object()) loose = Json::object();
  remove_patterns(loose);
  const Json type = loose.value("type", Json());
  return {loose.dump(), type == "object" || type == "array" ? Json{{"type", type}}.dump() : "{}"};
}

std::string reply_grammar(const ReplyFormat& format) {
  if (format.must_call && format.tools.empty()) throw RequestError("tool_choice", "there is no tool to call");
  std::string rules(kCommonRules);
  std::vector<std::string> replies;
  const bool free_text = !format.must_call && !format.json_schema;
  if (free_text) {
    replies.emplace_back("TEXT");
  } else if (!format.must_call) {
    add_answer_rule(*format.json_schema, format.strict_schema, rules);
    replies.emplace_back("SPACE? answer");
  }
  if (!format.tools.empty()) {
    add_call_rules(format.tools, rules);
    replies.push_back(message("{} call {}", free_text ? "text_and_tag" : R"(SPACE? "<tool_call>")",
                              format.parallel_calls ? R"(("\n<tool_call>" call)*)" : ""));
  }
  return "start: " + either(replies) + rules;
}

}  // namespace varve
