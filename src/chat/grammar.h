#pragma once

#include <memory>
#include <mutex>

#include "chat/reply_format.h"
#include "engine/token_rule.h"
#include "text/tokenizer.h"

struct LlgTokenizer;

namespace varve {

/// Turns formats into rules, for one vocabulary. Any number of threads may share it.
class Grammars {
 public:
  /// `tokenizer` must outlive this, but not the rules. It is indexed when the first rule is made.
  explicit Grammars(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  /// Null if any reply would do. Throws RequestError for a strict schema that cannot be enforced.
  std::shared_ptr<TokenRule> rule_for(const ReplyFormat& format) const;

 private:
  std::shared_ptr<LlgTokenizer> index() const;

  const Tokenizer& tokenizer_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<LlgTokenizer> index_;
};

}  // namespace varve
