#pragma once

#include <span>
#include <string_view>

#include "chat/chat_template.h"
#include "chat/encoding_cache.h"
#include "chat/prompt.h"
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

  /// Its images have been opened. Throws RequestError. A text that is several times too long for `context` throws
  /// ContextOverflow, with an estimate.
  Prompt prompt(Conversation conversation, int context);
  /// The same for a text that is no conversation. Markers in it count.
  Tokens plain_prompt(std::string_view text, int context);

  /// The model wrote `tokens` after `prompt` and then ended its turn, and the client was given `reply`.
  void remember(const Prompt& prompt, const Message& reply, std::span<const TokenId> tokens);

  ReplyMemory& replies() { return replies_; }
  ToolMemory& tools() { return tools_; }

 private:
  class Builder;

  const ChatTemplate& template_;
  const Tokenizer& tokenizer_;
  EncodingCache encodings_{tokenizer_};
  ReplyMemory replies_;
  ToolMemory tools_;
};

}  // namespace varve
