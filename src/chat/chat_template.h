#pragma once

#include <memory>
#include <string>

#include "chat/conversation.h"
#include "chat/reply_decoder.h"
#include "text/tokenizer.h"

namespace varve {

struct Rendering {
  std::string quoted;  ///< For Tokenizer::encode_quoted(): markers are spelled out only where the template wrote them.
  ReplyStart reply_start = ReplyStart::kContent;  ///< kReasoning exactly when the model is asked to think.

  std::string text() const { return Tokenizer::unquote(quoted); }
};

/// Turns conversations into text with the model's own template. Any number of threads may share one.
class ChatTemplate {
 public:
  /// Reads `tokenizer.chat_template`. `tokenizer` must outlive this. A model whose template is missing or cannot be
  /// read can still complete text, so that is a warning here and an error only from render().
  ChatTemplate(const Metadata& metadata, const Tokenizer& tokenizer);
  ~ChatTemplate();

  /// Throws RequestError if the conversation is malformed or the template refuses it.
  Rendering render(const Conversation& conversation) const;

 private:
  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace varve
