#include "chat/tool_memory.h"

#include <algorithm>
#include <functional>
#include <map>
#include <span>

namespace varve {
namespace {

std::size_t bytes_of(std::span<const Tool> tools) {
  std::size_t bytes = 0;
  for (const Tool& tool : tools) bytes += sizeof(Tool) + tool.name.size() + tool.definition.size() + tool.schema.size();
  return bytes;
}

}  // namespace

void ToolMemory::restore_order(std::vector<Tool>& tools) {
  if (tools.size() < 2) return;
  std::size_t set = 0;
  for (const Tool& tool : tools) set += tool.deferred ? 0 : std::hash<std::string>()(tool.definition);
  const auto first_seen = by_definitions_.find(std::to_string(set));
  if (!first_seen) {
    by_definitions_.put(std::to_string(set), tools, bytes_of(tools));
    return;
  }
  std::map<std::string_view, std::size_t> places;
  for (const Tool& tool : *first_seen) places.emplace(tool.name, places.size());
  std::ranges::stable_sort(tools, {}, [&](const Tool& tool) {
    const auto place = places.find(tool.name);
    return place != places.end() ? place->second : places.size();
  });
}

void ToolMemory::restore_tools(Conversation& conversation) {
  const auto first_reply = std::ranges::find(conversation.messages, Role::kAssistant, &Message::role);
  std::string opening;
  for (const Message& each : std::span(conversation.messages.begin(), first_reply)) opening += each.text() + '\n';

  if (!conversation.tools.empty()) {
    by_opening_.put(opening, conversation.tools, bytes_of(conversation.tools));
  } else if (const auto last = by_opening_.find(opening); last && first_reply != conversation.messages.end()) {
    conversation.tools = *last;
  }
}

}  // namespace varve
