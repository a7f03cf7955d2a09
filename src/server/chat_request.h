#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "chat/conversation.h"
#include "server/generation.h"

namespace varve {

struct ToolChoice {
  enum class Mode { kAuto, kNone, kRequired };

  Mode mode = Mode::kAuto;
  std::vector<std::string> names;  // if there are any, only these tools may be called
  bool parallel = true;
};

/// What a client asks of a conversation's next reply, in no API's dialect.
struct ChatRequest {
  Conversation conversation;
  ToolChoice tool_choice;
  std::optional<int> thinking_budget;        // in tokens; -1 for no limit
  std::optional<std::string> answer_schema;  // JSON Schema
  bool strict_schema = false;                // it is refused unless all of it can be enforced
  std::set<std::string> skipped;             // the types of tools and blocks that cannot be served
};

/// With the model's default sampling. Throws RequestError.
GenerationRequest prepare(ChatRequest chat, ServedModel& model);

}  // namespace varve
