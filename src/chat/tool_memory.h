#pragma once

#include <string>
#include <vector>

#include "chat/conversation.h"
#include "chat/recent_map.h"

namespace varve {

/// Tools come first in a prompt, so any change in them costs all of it. This undoes two changes that mean nothing.
class ToolMemory {
 public:
  /// A set of tools that has come before gets the order that it had then.
  void restore_order(std::vector<Tool>& tools);

  /// For clients that leave the tools out when they ask for a summary. A conversation that has had replies, and now has
  /// no tools, gets those that it last had.
  void restore_tools(Conversation& conversation);

 private:
  static constexpr std::size_t kBudgetBytes = std::size_t{8} << 20;

  RecentMap<std::vector<Tool>> by_definitions_{kBudgetBytes};
  RecentMap<std::vector<Tool>> by_opening_{kBudgetBytes};
};

}  // namespace varve
