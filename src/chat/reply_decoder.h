#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/ids.h"
#include "chat/call_parser.h"
#include "chat/reply.h"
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

struct DecoderOptions {
  ReplyStart start = ReplyStart::kPlainText;
  std::vector<std::string> stop_strings;  ///< They apply to content, not to reasoning or calls.
  std::vector<Tool> tools;                ///< With none, the tags of a call are text.
  bool parallel_calls = true;             ///< Else the reply is over where a second call would begin.
};

/// Turns a reply's tokens into text and calls as they arrive. Text is held back while it may yet be part of a
/// character, a stop string, a call, or the whitespace around a think block. End tokens have no text.
class ReplyDecoder {
 public:
  /// `tokenizer` must outlive this.
  ReplyDecoder(const Tokenizer& tokenizer, DecoderOptions options);
  ReplyDecoder(const ReplyDecoder&) = delete;
  ReplyDecoder& operator=(const ReplyDecoder&) = delete;

  Reply push(TokenId token);

  /// What was held back. Call it once, when the reply ends for any reason.
  Reply finish(TextEnd ending);

  /// Later tokens would give nothing: a stop string has been met, or one call too many.
  bool over() const { return stopped_by() || (!options_.parallel_calls && calls_ > 1); }
  /// The stop string before which the content was cut.
  const std::optional<std::string>& stopped_by() const { return stops_.matched(); }
  bool called() const { return calls_ > 0; }
  /// After finish(): whether the last call's arguments break off.
  bool left_a_call_open() const { return !over() && answer_.left_a_call_open(); }

  /// How many of the tokens pushed belonged to the think block, its markers included.
  int reasoning_tokens() const { return reasoning_tokens_; }

 private:
  enum class Part { kPlainText, kOpening, kReasoning, kBeforeAnswer, kAnswer };

  Reply route(std::string_view text);
  Reply end_part(TextEnd ending);
  Reply tidied(const Reply& parsed);
  std::string trimmed_reasoning(std::string_view text);

  const Tokenizer& tokenizer_;
  DecoderOptions options_;
  std::optional<TokenId> think_open_;
  std::optional<TokenId> think_close_;
  Part part_;
  Utf8Stream characters_;
  CallParser thinking_{options_.tools, ReplyPart::Kind::kReasoning};
  CallParser answer_{options_.tools, ReplyPart::Kind::kContent};
  StopStrings stops_{options_.stop_strings};
  std::string held_space_;
  bool reasoning_begun_ = false;
  int reasoning_tokens_ = 0;
  int calls_ = 0;
};

}  // namespace varve
