#pragma once

#include <memory>
#include <string>

#include "base/ids.h"
#include "chat/conversation.h"
#include "chat/reply_decoder.h"
#include "text/tokenizer.h"

namespace varve {

struct Prompt {
  std::string text;
  Tokens tokens;  ///< Markers occur only where the template wrote them, never where a message quotes them.
  ReplyStart reply_start = ReplyStart::kContent;  ///< kReasoning exactly when the model is asked to think.
};

/// Turns conversations into prompts with the model's own template. Any number of threads may share one.
class ChatTemplate {
 public:
  /// Reads `tokenizer.chat_template`. `tokenizer` must outlive this. A model whose template is missing or cannot be
  /// read can still complete text, so that is a warning here and an error only from render().
  ChatTemplate(const Metadata& metadata, const Tokenizer& tokenizer);
  ~ChatTemplate();

  /// Throws RequestError if the conversation is malformed or the template refuses it.
  Prompt render(const Conversation& conversation) const;

 private:
  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace varve
