#pragma once

#include <cstdint>
#include <memory>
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

  int lengths() const { return static_cast<int>(multipliers.size()) - 1; }
  int heads_per_length() const { return static_cast<int>(heads.size()) / lengths(); }

  /// [tokens, lengths]. `before` ends with the tokens that precede `tokens`: `lengths` of them will do.
  std::vector<std::uint64_t> hashes(std::span<const TokenId> before, std::span<const TokenId> tokens) const;
  std::uint64_t row(std::uint64_t hash, int head) const { return heads[head].offset + hash % heads[head].size; }
};

class RowCache;

/// The n-gram table, which stays on disk: it is tens of gigabytes, and a token reads a few scattered rows. The rows of
/// the latest n-grams are kept. In each method, `before` is as for NgramHash::hashes.
class NgramRows {
 public:
  /// Of Qwen3.8-Flash-Next's rows, those of 93,000 tokens.
  static constexpr std::size_t kCacheBytes = std::size_t{128} << 20;

  /// Fails if a head reaches past the table's end.
  NgramRows(NgramHash hash, Tensor table, cpu::WorkerPool& pool, std::size_t cache_bytes = kCacheBytes);
  ~NgramRows();

  /// The values for one token.
  int width() const;
  /// Fills `out`, [tokens, width], with each token's rows end to end.
  void read(std::span<const TokenId> before, std::span<const TokenId> tokens, std::span<float> out);

  // These leave any fault for `read` to report.

  /// Brings a few tokens' rows into the cache, now.
  void fetch(std::span<const TokenId> before, std::span<const TokenId> tokens);
  /// The same in the background, after what is already waiting, for as many tokens as a third of the cache holds.
  void read_ahead(std::span<const TokenId> before, std::span<const TokenId> tokens);
  void cancel_reading_ahead();

 private:
  std::size_t cached_tokens() const;
  /// Calls `use(number, bytes)` for each row of [tokens, heads], on the workers.
  template <class Use>
  void for_each_row(std::span<const std::uint64_t> hashes, const Use& use);

  NgramHash hash_;
  Tensor table_;
  cpu::WorkerPool& pool_;
  std::unique_ptr<RowCache> cache_;
};

}  // namespace varve
