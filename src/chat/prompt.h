#pragma once

#include <string>
#include <vector>

#include "base/ids.h"
#include "chat/reply_decoder.h"
#include "chat/reply_memory.h"
#include "engine/request.h"

namespace varve {

/// Where each part of a conversation lies among its prompt's tokens.
struct Outline {
  enum class Part { kPreamble, kTools, kSystem, kUser, kResults, kThinking, kReply };

  struct Section {
    int start;
    Part part;
    int turn;  ///< From 1.
  };

  /// Why a prompt may have left an earlier one at this token. It quotes no text, and is empty if there is no telling.
  std::string likely_cause(int position) const;

  std::vector<Section> sections;  ///< In order.
};

struct Prompt {
  Tokens tokens;  ///< Markers occur only where the template or the model wrote them, never where a message quotes them.
  ReplyStart reply_start = ReplyStart::kContent;  ///< kReasoning exactly when the model is asked to think.
  std::vector<Landmark> landmarks;                ///< Where the next prompts are likely to differ.
  Outline outline;
  std::vector<std::shared_ptr<const PromptImage>> images;

  PromptPlace reply_place;  ///< Where the reply's turn begins,
  Tokens opening;           ///< and the tokens since. None if the reply is not to be remembered.
};

}  // namespace varve
