#include "cpu/reference/attention_steps.h"

#include <cstring>
#include <iterator>

#include "base/half.h"
#include "cpu/reference/maths.h"

namespace varve::cpu::reference {
namespace {

constexpr float kLargestHalf = 65504;

/// Returns their scale.
Half store_codes(ConstValues values, std::int8_t* codes) {
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::abs(value));
  const Half scale = to_half(std::min(largest, kLargestInt8Kv) / 127);
  std::ranges::transform(values, codes, [step = to_float(scale)](float value) {
    return static_cast<std::int8_t>(step > 0 ? std::lrint(std::clamp(value / step, -127.0F, 127.0F)) : 0);
  });
  return scale;
}

ConstValues rotary_of(const Batch& batch, int row) { return row_of(batch.rotary, row, batch.rotary_dims); }

void norm_and_rope(ConstValues values, const float* norm, float epsilon, ConstValues rotary, Values head) {
  if (norm != nullptr) {
    rms_norm(values, norm, epsilon, head);
  } else {
    std::ranges::copy(values, head.begin());
  }
  rope(head, rotary);
}

/// The head's query, then its gate if it has one.
ConstValues query_and_gate(const Attend& op, int row, int head) {
  return row_of(op.queries_gates, row * op.heads + head, op.query_stride());
}

}  // namespace

void Entry::store(ConstValues from) const {
  if (type == KvType::kF32) {
    std::memcpy(values, from.data(), from.size_bytes());
  } else if (type == KvType::kF16) {
    std::ranges::transform(from, reinterpret_cast<Half*>(values),
                           [](float value) { return to_half(std::clamp(value, -kLargestHalf, kLargestHalf)); });
  } else {
    for (std::size_t first = 0; first < from.size(); first += kKvGroup) {
      scale(first / kKvGroup) =
          store_codes(from.subspan(first, kKvGroup), reinterpret_cast<std::int8_t*>(values) + first);
    }
  }
}

ConstValues Entry::load(Values buffer) const {
  if (type == KvType::kF32) return {reinterpret_cast<const float*>(values), buffer.size()};
  const auto* codes = reinterpret_cast<const std::int8_t*>(values);
  for (std::size_t i = 0; i < buffer.size(); ++i) {
    buffer[i] = to_float(type == KvType::kF16 ? reinterpret_cast<const Half*>(values)[i]
                                              : to_half(static_cast<float>(codes[i]) * to_float(scale(i / kKvGroup))));
  }
  return buffer;
}

Token::Token(const Batch& batch, const KvLayout& kv, int row) : kv_(kv) {
  const Segment& segment = batch.segments[batch.segment_of_row[row]];
  pages_ = segment.pages;
  position_ = segment.start + row - segment.first_row;
}

void store_block_keys(const SelectBlocks& op) {
  for (const Segment& segment : segments_of(op.batch)) {
    // Tokens as the state keeps them: a raw key, then a rotary row.
    const int width = kIndexHeadSize + op.batch.rotary_dims;
    std::vector<float> records;
    for (int row = segment.first_row; row < segment.first_row + segment.rows; ++row) {
      std::ranges::copy(row_of(op.raw_keys, row, kIndexHeadSize), std::back_inserter(records));
      std::ranges::copy(rotary_of(op.batch, row), std::back_inserter(records));
    }
    const History tokens(state_before(segment, op.state_offset), kBlockTokens - 1, records.data(), width);
    tokens.save(segment.rows, state_after(segment, op.state_offset));

    const Token sequence(op.batch, op.kv, segment.first_row);
    for (int block = segment.start / kBlockTokens; block < (segment.start + segment.rows) / kBlockTokens; ++block) {
      const int first = block * kBlockTokens - segment.start;
      IndexHead mean{};
      for (int i = 0; i < kBlockTokens; ++i) add_scaled(mean, 1.0F / kBlockTokens, tokens[first + i]);
      norm_and_rope(mean, op.key_norm, op.epsilon, tokens[first].subspan(kIndexHeadSize), mean);
      sequence.block_key(block).store(mean);
    }
  }
}

IndexHead index_query(const SelectBlocks& op, int row, int head) {
  IndexHead query;
  norm_and_rope(row_of(op.queries, row * op.heads + head, kIndexHeadSize), op.query_norm, op.epsilon,
                rotary_of(op.batch, row), query);
  return query;
}

void select_every_block(const SelectBlocks& op, int row, int count) {
  const std::span<int> blocks = row_of(op.blocks, row, op.budget);
  for (int i = 0; i < op.budget; ++i) blocks[i] = i < count ? i : -1;
}

void select_best_blocks(const SelectBlocks& op, int row, std::span<const float> scores) {
  const std::span<int> blocks = row_of(op.blocks, row, op.budget);
  highest_scoring(scores, blocks);
  std::ranges::sort(blocks);
}

void store_key_and_value(const Attend& op, int row) {
  const Token token(op.batch, op.kv, row);
  AttentionHead key(op.kv.head_size);
  for (int head = 0; head < op.kv.kv_heads; ++head) {
    const int index = row * op.kv.kv_heads + head;
    norm_and_rope(row_of(op.keys, index, op.kv.head_size), op.key_norm, op.epsilon, rotary_of(op.batch, row), key);
    token.key(head, token.position()).store(key);
    token.value(head, token.position()).store(row_of(op.values, index, op.kv.head_size));
  }
}

AttentionHead attention_query(const Attend& op, int row, int head) {
  AttentionHead query(op.kv.head_size);
  norm_and_rope(query_and_gate(op, row, head).first(query.size()), op.query_norm, op.epsilon, rotary_of(op.batch, row),
                query);
  scale(query, 1 / std::sqrt(static_cast<float>(query.size())));
  return query;
}

std::vector<int> attended_positions(const Attend& op, int row) {
  const Token token(op.batch, op.kv, row);
  std::vector<int> positions;
  int tail = 0;
  if (op.blocks != nullptr) {
    for (const int block : row_of(op.blocks, row, op.budget)) {
      if (block < 0) break;
      for (int i = 0; i < kBlockTokens; ++i) positions.push_back(block * kBlockTokens + i);
    }
    tail = token.whole_blocks() * kBlockTokens;
  }
  for (int position = tail; position <= token.position(); ++position) positions.push_back(position);
  return positions;
}

void store_output(const Attend& op, int row, int head, std::span<const float> mixed) {
  const Values out = row_of(op.out, row * op.heads + head, op.kv.head_size);
  const ConstValues gate = query_and_gate(op, row, head).subspan(op.kv.head_size);
  for (std::size_t i = 0; i < out.size(); ++i) out[i] = op.gated ? mixed[i] * sigmoid(gate[i]) : mixed[i];
}

}  // namespace varve::cpu::reference
