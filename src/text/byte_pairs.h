#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "text/vocabulary.h"

namespace varve {

/// Byte-pair encoding: within a piece, keep joining the adjacent pair of lowest rank, leftmost on a tie.
class BytePairs {
 public:
  /// Reads `tokenizer.ggml.merges`.
  BytePairs(const Metadata& metadata, const Vocabulary& vocabulary);

  /// Appends the tokens of each piece, in n log n time. A byte that has no token is dropped, as the makers do.
  void encode(std::span<const std::string_view> pieces, Tokens& tokens) const;

 private:
  class Merger;
  static constexpr TokenId kNoToken = -1;

  struct Merge {
    TokenId left = kNoToken;
    TokenId right = kNoToken;
    TokenId joined = kNoToken;
    std::uint32_t rank = 0;
  };

  /// Where this pair is in `merges_`, or the empty slot where it would go.
  std::size_t slot(TokenId left, TokenId right) const;

  std::array<TokenId, 256> byte_tokens_;
  std::vector<Merge> merges_;  // open addressing; a power of two in size, and at most half full
};

}  // namespace varve
