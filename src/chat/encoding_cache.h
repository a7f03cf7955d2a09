#pragma once

#include <cstddef>
#include <string_view>

#include "chat/recent_map.h"
#include "text/tokenizer.h"

namespace varve {

/// Tokenizes texts a stretch at a time, and keeps the stretches, so a text that goes on from an earlier one costs
/// little more than its new end. Any number of threads may share one.
class EncodingCache {
 public:
  /// `tokenizer` must outlive this.
  explicit EncodingCache(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  /// As Tokenizer::encode_quoted().
  Tokens encode(std::string_view quoted);

  /// Throws ContextOverflow, with an estimate, for a text of several times `context` tokens. It counts only its start.
  void refuse_far_too_long(std::string_view quoted, int context) const;

 private:
  static constexpr std::size_t kBudgetBytes = std::size_t{32} << 20;

  const Tokenizer& tokenizer_;
  RecentMap<Tokens> stretches_{kBudgetBytes};
};

}  // namespace varve
