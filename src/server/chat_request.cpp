#include "server/chat_request.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/log.h"
#include "chat/recent_map.h"
#include "chat/thinking_budget.h"

namespace varve {
namespace {

using enum ToolChoice::Mode;

/// Agents send the same with every request, so each type is named once.
void log_skipped(const std::set<std::string>& types) {
  constexpr std::size_t kRememberedBytes = std::size_t{1} << 16;
  static RecentMap<bool> named(kRememberedBytes);
  std::string list;
  for (const std::string& type : types) {
    if (named.find(type)) continue;
    named.put(type, true, 0);
    list += (list.empty() ? "" : ", ") + type;
  }
  if (!list.empty()) log_info("skipped, as they cannot be served: {:.200}", list);
}

std::vector<Tool> callable_tools(const ChatRequest& chat) {
  const ToolChoice& choice = chat.tool_choice;
  if (choice.mode == kNone) return {};
  std::vector<Tool> tools = chat.conversation.tools;
  const std::set<std::string> chosen(choice.names.begin(), choice.names.end());
  std::erase_if(tools, [&](const Tool& tool) { return !chosen.empty() && !chosen.contains(tool.name); });
  if (tools.size() < chosen.size()) throw RequestError("tool_choice", "tool_choice names a tool that is not in tools");
  if (tools.empty() && choice.mode == kRequired) {
    throw RequestError("tool_choice", "tool_choice requires a call, but there are no tools");
  }
  return tools;
}

ReplyFormat format_of(const ChatRequest& chat, const DecoderOptions& decoding) {
  ReplyFormat format;
  format.starts_thinking = decoding.start == ReplyStart::kReasoning;
  format.json_schema = chat.answer_schema;
  format.strict_schema = chat.strict_schema;
  for (const Tool& tool : decoding.tools) {
    format.tools.push_back({tool.name, tool.schema.empty() ? "{}" : tool.schema, tool.strict});
  }
  format.withholds_tools = !format.tools.empty() && !chat.tool_choice.names.empty();
  format.must_call = chat.tool_choice.mode == kRequired;
  format.parallel_calls = decoding.parallel_calls;
  return format;
}

}  // namespace

GenerationRequest prepare(ChatRequest chat, ServedModel& model) {
  if (chat.answer_schema && !chat.conversation.prefill.empty()) {
    throw RequestError("messages", "messages cannot end with the assistant's words when the reply has a format");
  }
  log_skipped(chat.skipped);
  const Tokenizer& tokenizer = model.tokenizer();
  const bool lists_tools = !chat.conversation.tools.empty();

  GenerationRequest prepared;
  prepared.decoding.tools = callable_tools(chat);
  prepared.decoding.parallel_calls = chat.tool_choice.parallel;
  const Prompt& prompt = prepared.prompt = model.prompt(std::exchange(chat.conversation, {}));
  prepared.decoding.start = prompt.reply_start;
  Request& request = prepared.request = model.chat_request(prompt);

  const bool thinking = prompt.reply_start == ReplyStart::kReasoning;
  const int budget = chat.thinking_budget.value_or(model.preferences().reasoning_budget.value_or(-1));
  if (thinking && budget >= 0) request.rules.push_back(std::make_shared<ThinkingBudget>(tokenizer, budget));
  if (auto rule = model.grammars().rule_for(format_of(chat, prepared.decoding)))
    request.rules.push_back(std::move(rule));
  // The tools stay in the prompt, which the cache holds with them.
  if (const auto call = tokenizer.marker("<tool_call>"); call && lists_tools && prepared.decoding.tools.empty()) {
    request.sampling.logit_bias.push_back({*call, -kStrongestBias});
  }
  return prepared;
}

}  // namespace varve
