#include "chat/reply.h"

#include <utility>

namespace varve {

void Reply::add(ReplyPart part) {
  if (!parts_.empty() && part.continues(parts_.back().kind)) {
    parts_.back().text += part.text;
  } else if (!part.text.empty() || !part.name.empty()) {
    parts_.push_back(std::move(part));
  }
}

void Reply::add(const Reply& next) {
  for (const ReplyPart& part : next.parts_) add(part);
}

Message Reply::as_message() const {
  Message said{.role = Role::kAssistant, .parts = {content()}, .reasoning = reasoning()};
  for (const ReplyPart& part : parts_) {
    if (part.kind == ReplyPart::Kind::kCall) said.tool_calls.push_back({.name = part.name, .arguments = part.text});
  }
  return said;
}

std::string Reply::text_of(ReplyPart::Kind kind) const {
  std::string text;
  for (const ReplyPart& part : parts_) {
    if (part.kind == kind) text += part.text;
  }
  return text;
}

}  // namespace varve
