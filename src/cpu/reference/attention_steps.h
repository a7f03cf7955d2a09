#pragma once

// The steps of the indexer and of attention that cost little, whatever the context. The fast kernels use them too.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "ops/attention.h"

namespace varve::cpu::reference {

using IndexHead = std::array<float, kIndexHeadSize>;
using AttentionHead = std::vector<float>;

/// One head's key or value in a page, or a block's key.
struct Entry {
  KvType type;
  std::uint8_t* values;
  Half* scales = nullptr;  // of int8 codes

  Half& scale(std::size_t group) const { return scales[group * kBlockTokens]; }
  void store(std::span<const float> from) const;
  /// Its values, converted in `buffer` if they have to be.
  std::span<const float> load(std::span<float> buffer) const;
};

/// A row of a batch as a token of its sequence, and where the sequence keeps one layer's keys and values.
class Token {
 public:
  Token(const Batch& batch, const KvLayout& kv, int row);

  int position() const { return position_; }
  int whole_blocks() const { return (position_ + 1) / kBlockTokens; }

  Entry key(int kv_head, int position) const { return entry(kv_.keys(kv_head), position); }
  Entry value(int kv_head, int position) const { return entry(kv_.values(kv_head), position); }
  Entry block_key(int block) const {
    return {
        kv_.type == KvType::kF32 ? KvType::kF32 : KvType::kF16,
        pages_[block / kPageBlocks] + kv_.block_keys() + kv_.float_bytes() * kIndexHeadSize * (block % kPageBlocks)};
  }

 private:
  Entry entry(std::size_t offset, int position) const {
    std::uint8_t* head = pages_[position / kPageTokens] + offset;
    const int token = position % kPageTokens;
    return {kv_.type, head + kv_.entry(token),
            kv_.type == KvType::kInt8 ? reinterpret_cast<Half*>(head + kv_.scale(token, 0)) : nullptr};
  }

  KvLayout kv_;
  std::uint8_t* const* pages_;
  int position_;
};

/// Stores the key of every block that the batch completes, and each segment's new state.
void store_block_keys(const SelectBlocks& op);
/// Normalised and rotated.
IndexHead index_query(const SelectBlocks& op, int row, int head);
/// Selects all of a row's `count` blocks, which fit the budget.
void select_every_block(const SelectBlocks& op, int row, int count);
/// `scores` has one for each of the row's whole blocks, which exceed the budget.
void select_best_blocks(const SelectBlocks& op, int row, std::span<const float> scores);

void store_key_and_value(const Attend& op, int row);
/// Normalised, rotated and divided by the root of its size.
AttentionHead attention_query(const Attend& op, int row, int head);
/// Ascending.
std::vector<int> attended_positions(const Attend& op, int row);
/// Stores `mixed` as the head's output, through its gate if it has one.
void store_output(const Attend& op, int row, int head, std::span<const float> mixed);

}  // namespace varve::cpu::reference
