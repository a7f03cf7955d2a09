#include "chat/conversation.h"

#include <string_view>

#include "text/jinja/json.h"
#include "text/utf8.h"

namespace varve {

std::string ToolCall::whole_arguments() const {
  if (trim(arguments).empty() || arguments == "null") return "{}";
  for (const char* ending : {"", "\"}", "}", "null}"}) {
    if (jinja::try_from_json(arguments + ending)) return arguments + ending;
  }
  return arguments;
}

std::string Message::text() const {
  std::string text;
  for (const std::string& part : parts) text += part;
  return text;
}

Utterance::Utterance(const Message& reply) : reasoning(reply.reasoning), text(reply.text()) {
  constexpr std::string_view kOpen = "<think>", kClose = "</think>";
  const std::size_t close = trim_start(text).starts_with(kOpen) ? text.find(kClose) : text.npos;
  if (close == text.npos) return;
  if (reasoning.empty()) reasoning = trim(trim_start(std::string_view(text).substr(0, close)).substr(kOpen.size()));
  text.erase(0, text.find_first_not_of('\n', close + kClose.size()));
}

}  // namespace varve
