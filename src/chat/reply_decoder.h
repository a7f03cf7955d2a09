#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"
#include "chat/stop_strings.h"
#include "text/tokenizer.h"
#include "text/utf8.h"

namespace varve {

/// What the first token of a reply belongs to.
enum class ReplyStart {
  kPlainText,  ///< A raw completion: all is content, markers included, and no whitespace is dropped.
  kContent,    ///< The answer of a chat turn, unless the model opens a think block first.
  kReasoning,  ///< A think block that the prompt left open.
};

/// Text to append to a reply: whole UTF-8 characters, and often none.
struct ReplyDelta {
  std::string reasoning;
  std::string content;

  bool empty() const { return reasoning.empty() && content.empty(); }
};

/// Turns a reply's tokens into text as they arrive. Text is held back while it may yet be part of a character, a stop
/// string, or the whitespace around a think block. End tokens have no text.
class ReplyDecoder {
 public:
  /// `tokenizer` must outlive this. Stop strings apply to content, not to reasoning; empty ones are ignored.
  ReplyDecoder(const Tokenizer& tokenizer, ReplyStart start, const std::vector<std::string>& stop_strings = {});

  ReplyDelta push(TokenId token);

  /// What was held back. Call it once, when the reply ends for any reason.
  ReplyDelta finish();

  /// Set once the content has been cut before this stop string. Later tokens give no text.
  const std::optional<std::string>& stopped_by() const { return stops_.matched(); }

  /// How many of the tokens pushed belonged to the think block, its markers included.
  int reasoning_tokens() const { return reasoning_tokens_; }

 private:
  enum class Part { kPlainText, kOpening, kReasoning, kBeforeAnswer, kAnswer };

  ReplyDelta route(std::string_view text);
  std::string trimmed_reasoning(std::string_view text);

  const Tokenizer* tokenizer_;
  std::optional<TokenId> think_open_;
  std::optional<TokenId> think_close_;
  Part part_;
  Utf8Stream characters_;
  StopStrings stops_;
  std::string held_space_;
  bool reasoning_begun_ = false;
  int reasoning_tokens_ = 0;
};

}  // namespace varve
