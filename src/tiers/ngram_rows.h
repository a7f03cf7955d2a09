#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/ids.h"
#include "format/tensor.h"

namespace varve {

namespace cpu {
class WorkerPool;
}

/// Which rows of the n-gram table a token reads: one for each head. With c_i the token i places back, a head of the
/// n-grams reads row  offset + (c_0 multipliers[0] xor ... xor c_(n-1) multipliers[n-1]) mod size.
struct NgramHash {
  struct Head {
    std::uint64_t offset;  // its first row
    std::uint64_t size;
  };

  std::vector<std::uint64_t> multipliers;  // at least two
  std::vector<Head> heads;                 // equally many of the 2-grams, then of the 3-grams, and so on
  TokenId reset_token = 0;                 // stands in for all that precedes it, and for all before the text

  /// [tokens, heads]. `before` ends with the tokens that precede `tokens`: multipliers.size() - 1 of them will do.
  std::vector<std::uint64_t> rows(std::span<const TokenId> before, std::span<const TokenId> tokens) const;
};

/// The n-gram table, which stays on disk: it is tens of gigabytes, and a token reads a few scattered rows.
class NgramRows {
 public:
  /// Fails if a head reaches past the table's end.
  NgramRows(NgramHash hash, Tensor table, cpu::WorkerPool& pool);

  /// The values for one token.
  int width() const;
  /// Fills `out`, [tokens, width], with each token's rows end to end. `before` is as for NgramHash::rows.
  void read(std::span<const TokenId> before, std::span<const TokenId> tokens, std::span<float> out) const;

 private:
  NgramHash hash_;
  Tensor table_;
  cpu::WorkerPool& pool_;
};

}  // namespace varve
