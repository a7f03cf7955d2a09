#include "chat/template_variables.h"

#include <algorithm>
#include <array>
#include <map>
#include <span>
#include <utility>

#include "base/error.h"
#include "text/jinja/json.h"
#include "text/surrogates.h"
#include "text/utf8.h"

namespace varve {
namespace {

using jinja::List;
using jinja::Mapping;
using jinja::Value;

constexpr std::array<std::string_view, 2> kCallTags = {"<tool_call>", "</tool_call>"};
constexpr std::array<std::string_view, 2> kResponseTags = {"<tool_response>", "</tool_response>"};

// Templates drop earlier thinking at each user turn that is not wrapped in response tags. A system note that travels
// as a user turn wears these, which no valid text can hold, and loses them after rendering.
constexpr std::array<std::string_view, 2> kDisguise = {"<tool_response>\xFE", "\xFE</tool_response>"};

bool is_wrapped_response(std::string_view text) {
  return trim(text).starts_with(kResponseTags[0]) && trim(text).ends_with(kResponseTags[1]);
}

/// Indices into `messages`: each run of tool results in the order of its calls, and then the system notes among them.
std::vector<std::size_t> rendering_order(std::span<const Message> messages) {
  std::vector<std::size_t> order(messages.size());
  for (std::size_t at = 0; at < order.size(); ++at) order[at] = at;

  for (auto caller = order.begin(); caller != order.end(); ++caller) {
    const std::vector<ToolCall>& calls = messages[*caller].tool_calls;
    if (calls.empty() || messages[*caller].role != Role::kAssistant) continue;
    std::map<std::string_view, std::size_t> places;
    for (std::size_t at = 0; at < calls.size(); ++at) places.emplace(calls[at].id, at);

    const auto end = std::find_if(caller + 1, order.end(), [&](std::size_t at) {
      return messages[at].role == Role::kUser || messages[at].role == Role::kAssistant;
    });
    std::ranges::stable_sort(caller + 1, end, {}, [&](std::size_t at) {
      if (messages[at].role == Role::kSystem) return calls.size() + 1;
      const auto place = places.find(messages[at].tool_call_id);
      return place == places.end() ? calls.size() : place->second;
    });
  }
  return order;
}

class Converter {
 public:
  Converter(const Conversation& conversation, const Tokenizer& tokenizer)
      : conversation_(conversation), tokenizer_(tokenizer) {
    // A client that declares no tools may be doing its own calling.
    if (conversation.tools.empty()) own_tags_ = kCallTags;
  }

  List messages() const {
    const std::span<const Message> all = conversation_.messages;
    const auto leading = static_cast<std::size_t>(
        std::ranges::find_if(all, [](const Message& each) { return each.role != Role::kSystem; }) - all.begin());
    List turns;
    if (leading > 0) turns.emplace_back(turn("system", system_text(all.first(leading))));

    bool asked = false;
    for (const std::size_t at : rendering_order(all)) {
      const std::string text = all[at].text();
      switch (all[at].role) {
        case Role::kSystem:
          if (at >= leading && !trim(text).empty()) turns.emplace_back(note(text, asked));
          break;
        case Role::kUser:
          asked = asked || !is_wrapped_response(text);
          turns.emplace_back(
              turn("user", is_wrapped_response(text) ? content(all[at], kResponseTags) : content(all[at])));
          break;
        case Role::kAssistant:
          turns.emplace_back(assistant(all[at], at));
          break;
        case Role::kTool:
          turns.emplace_back(
              Mapping{{"role", "tool"}, {"content", content(all[at])}, {"tool_call_id", quote(all[at].tool_call_id)}});
          break;
      }
    }
    return turns;
  }

  /// None if there are none, as transformers has it.
  Value tools() const {
    List definitions;
    for (const Tool& tool : conversation_.tools) {
      if (!tool.deferred) definitions.push_back(object(tool.definition, message("tools[{}]", definitions.size())));
    }
    return definitions.empty() ? Value(nullptr) : Value(std::move(definitions));
  }

  Value object(std::string_view json, const std::string& field) const {
    try {
      const std::string mended = trim(json).empty() ? "{}" : without_lone_surrogates(json);
      Value value = jinja::from_json(mended, [&](std::string_view text) { return quote(text); });
      if (!value.is(Value::Kind::kMapping)) fail("{}", value.kind_name());
      return value;
    } catch (const Error& error) {
      throw RequestError(field, message("{} must be a JSON object, but is {}.", field, error.what()));
    }
  }

 private:
  std::string quote(std::string_view text) const { return tokenizer_.quote(text); }

  std::string content(const Message& shown, std::span<const std::string_view> markers = {}) const {
    std::string quoted, text;
    auto image = shown.images.begin();
    for (std::size_t part = 0; part < shown.parts.size(); ++part) {
      text += shown.parts[part];
      if (image == shown.images.end() || image->part != part) continue;
      quoted +=
          message("{}<|vision_start|>{}<|vision_end|>", tokenizer_.quote(std::exchange(text, {}), markers), kImagePad);
      ++image;
    }
    return quoted + tokenizer_.quote(text, markers);
  }

  Value arguments(const ToolCall& call, const std::string& field) const {
    try {
      return object(call.arguments, field);
    } catch (const RequestError&) {
      return object(call.whole_arguments(), field);
    }
  }

  static Mapping turn(std::string_view role, std::string content) {
    return {{"role", role}, {"content", std::move(content)}};
  }

  std::string system_text(std::span<const Message> leading) const {
    std::string joined;
    for (const Message& each : leading) {
      const std::string text = each.text();
      if (!text.empty()) joined.append(joined.empty() ? "" : "\n").append(text);
    }
    return tokenizer_.quote(joined, own_tags_);
  }

  /// Before the first query there is no thinking to keep, and templates refuse a conversation without a query.
  Mapping note(std::string_view text, bool after_query) const {
    const std::string quoted = tokenizer_.quote(trim(text), own_tags_);
    return turn("user", after_query ? std::string(kDisguise[0]).append(quoted).append(kDisguise[1]) : quoted);
  }

  Mapping assistant(const Message& reply, std::size_t index) const {
    const Utterance said(reply);
    const bool thinks = tokenizer_.marker("</think>").has_value();
    Mapping fields = turn("assistant", tokenizer_.quote(thinks ? said.text : reply.text(), own_tags_));
    if (!said.reasoning.empty()) fields.set("reasoning_content", quote(said.reasoning));
    List calls;
    for (const ToolCall& call : reply.tool_calls) {
      const std::string field = message("messages[{}].tool_calls[{}].function.arguments", index, calls.size());
      const Mapping function = {{"name", quote(call.name)}, {"arguments", arguments(call, field)}};
      calls.emplace_back(Mapping{{"id", quote(call.id)}, {"type", "function"}, {"function", function}});
    }
    if (!calls.empty()) fields.set("tool_calls", std::move(calls));
    return fields;
  }

  const Conversation& conversation_;
  const Tokenizer& tokenizer_;
  std::span<const std::string_view> own_tags_;  // stay markers in system and assistant text
};

/// Brings the efforts that clients ask for down to the three that templates know.
void map_effort(Mapping& variables) {
  static const std::map<std::string_view, std::string_view> levels = {
      {"none", ""},         {"off", ""},       {"minimal", "low"}, {"low", "low"},
      {"medium", "medium"}, {"high", "xhigh"}, {"xhigh", "xhigh"}, {"max", "xhigh"}};
  const Value effort = variables.get("reasoning_effort");
  const auto level = levels.find(effort.is_given() ? effort.text() : "");
  if (effort.is_given() && level == levels.end()) {
    throw RequestError("reasoning_effort", "reasoning_effort must be none, minimal, low, medium, high, xhigh or max.");
  }
  const bool thinks = effort.is_given() && !level->second.empty();
  variables.set("reasoning_effort", thinks ? Value(level->second) : Value());
  if (effort.is_given() && !variables.get("enable_thinking").is_given()) variables.set("enable_thinking", thinks);
}

}  // namespace

Mapping template_variables(const Conversation& conversation, const Tokenizer& tokenizer) {
  if (conversation.messages.empty()) throw RequestError("messages", "messages must hold at least one message.");
  const Converter converter(conversation, tokenizer);
  const TemplateOptions& options = conversation.options;

  // Keeping old thinking lets a prompt grow at its end alone, so that none of it need be read again.
  Mapping variables = {{"add_generation_prompt", options.add_generation_prompt}, {"preserve_thinking", true}};
  if (options.enable_thinking) variables.set("enable_thinking", *options.enable_thinking);
  if (options.reasoning_effort) variables.set("reasoning_effort", *options.reasoning_effort);
  const Value arguments = converter.object(options.arguments, "chat_template_kwargs");
  for (const auto& [name, value] : arguments.mapping()) variables.set(name, value);
  map_effort(variables);

  variables.set("messages", converter.messages());
  variables.set("tools", converter.tools());
  return variables;
}

std::vector<const ShownImage*> images_in(const Conversation& conversation) {
  std::vector<const ShownImage*> images;
  for (const std::size_t at : rendering_order(conversation.messages)) {
    const Message& each = conversation.messages[at];
    if (each.role != Role::kUser && each.role != Role::kTool) continue;
    for (const ShownImage& image : each.images) images.push_back(&image);
  }
  return images;
}

std::string without_disguises(std::string_view rendered) {
  std::string text;
  for (std::size_t at = rendered.find('\xFE'); at != rendered.npos; at = rendered.find('\xFE')) {
    std::string_view before = rendered.substr(0, at);
    const bool closes = rendered.substr(at).starts_with(kDisguise[1]);
    if (!closes && before.ends_with(kResponseTags[0])) before.remove_suffix(kResponseTags[0].size());
    text += before;
    rendered.remove_prefix(at + (closes ? kDisguise[1].size() : 1));
  }
  return text += rendered;
}

}  // namespace varve
