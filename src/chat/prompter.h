#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "chat/chat_template.h"
#include "chat/prompt.h"
#include "chat/recent_map.h"
#include "chat/reply_memory.h"
#include "chat/tool_memory.h"

namespace varve {

/// Turns conversations into tokens, so that a conversation's next prompt begins with its last prompt and reply wherever
/// it can, and only its new turns are tokenized. Any number of threads may share one.
class Prompter {
 public:
  /// Both must outlive this.
  Prompter(const ChatTemplate& chat_template, const Tokenizer& tokenizer)
      : template_(chat_template), tokenizer_(tokenizer) {}

  /// Throws RequestError. A text that is several times too long for `context` throws ContextOverflow, with an estimate.
  Prompt prompt(Conversation conversation, int context);

  /// The model wrote `tokens` after `prompt` and then ended its turn, and the client was given `reply`.
  void remember(const Prompt& prompt, const Message& reply, std::span<const TokenId> tokens);

  ReplyMemory& replies() { return replies_; }
  ToolMemory& tools() { return tools_; }

 private:
  class Builder;
  static constexpr std::size_t kTurnCacheBytes = std::size_t{32} << 20;

  std::shared_ptr<const Tokens> encode(std::string_view quoted);

  const ChatTemplate& template_;
  const Tokenizer& tokenizer_;
  RecentMap<Tokens> encoded_{kTurnCacheBytes};
  ReplyMemory replies_;
  ToolMemory tools_;
};

/// Throws ContextOverflow for a text of several times `context` tokens, without counting them all.
void refuse_far_too_long(std::string_view text, const Tokenizer& tokenizer, int context);

}  // namespace varve
