#pragma once

// Checks an indexer and an attention with f16 or int8 pages against the reference. Link with cpu.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <limits>
#include <random>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "base/half.h"
#include "cpu/reference/attention_steps.h"
#include "cpu/reference/reference_device.h"

namespace varve::testing {

/// Where the two ops run. This one is the reference, in host memory.
class AttentionRig {
 public:
  virtual ~AttentionRig() = default;

  virtual void select_blocks(const SelectBlocks& op) { cpu::ReferenceDevice().select_blocks(op); }
  virtual void attend(const Attend& op) { cpu::ReferenceDevice().attend(op); }

  template <class T>
  T* put(const std::vector<T>& values) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(values.data());
    return reinterpret_cast<T*>(put_bytes({bytes, bytes + values.size() * sizeof(T)}));
  }

  template <class T>
  std::vector<T> get(const T* memory, std::size_t count) {
    const std::vector<std::uint8_t> bytes = get_bytes(reinterpret_cast<const std::uint8_t*>(memory), count * sizeof(T));
    std::vector<T> values(count);
    std::memcpy(static_cast<void*>(values.data()), bytes.data(), bytes.size());
    return values;
  }

 private:
  virtual std::uint8_t* put_bytes(const std::vector<std::uint8_t>& bytes) { return memory_.emplace_back(bytes).data(); }
  virtual std::vector<std::uint8_t> get_bytes(const std::uint8_t* memory, std::size_t count) {
    return {memory, memory + count};
  }

  std::deque<std::vector<std::uint8_t>> memory_;
};

struct AttentionShape {
  int heads;
  int kv_heads;
  int index_heads;
  int budget;  // 0 for no indexer
  int rotary_dims = 64;
  int head_size = kAttentionHeadSize;
  bool normalised = true;
  bool gated = true;
};

inline constexpr AttentionShape kRealAttention{24, 2, 4, 512};
inline constexpr AttentionShape kTinyAttention{4, 2, 4, 8};
inline constexpr AttentionShape kLlamaAttention{9, 3, 0, 0, 64, 64, false, false};

/// Every head size, with and without norms and a gate, rotated whole and in part.
inline std::vector<AttentionShape> every_kind_of_head() {
  std::vector<AttentionShape> shapes;
  for (const int size : {64, 128, 256}) {
    for (const bool normalised : {false, true}) {
      for (const bool gated : {false, true}) {
        shapes.push_back({6, 2, 0, 0, gated ? 32 : std::min(size, 128), size, normalised, gated});
      }
    }
  }
  return shapes;
}

struct TokenRange {
  int start;
  int rows;
};

enum class Ties {
  kByChance,
  kRepeatedKeys,  // the blocks before the batch have three different keys between them
  kAllZero,
};

struct AttentionCase {
  AttentionShape shape;
  std::vector<TokenRange> segments;
  Ties ties = Ties::kByChance;
  int context_bound = 0;  // if more than the segments need
  KvType type = KvType::kF16;
};

/// A case's random inputs on a rig, the same every time. Outputs, and pages past the tokens seen so far, start as NaN.
class AttentionInputs {
 public:
  AttentionInputs(const AttentionCase& c, AttentionRig& rig) : case_(c), rig_(rig) {
    const AttentionShape& shape = c.shape;
    const KvLayout kv{kOffset, c.type, shape.kv_heads, shape.head_size};
    page_halves_ = kv.end(true) / sizeof(Half);
    state_floats_ = kOffset / sizeof(float) + (kBlockTokens - 1) * (kIndexHeadSize + shape.rotary_dims);
    const Batch batch = make_batch(kv);
    const std::size_t rows = batch.rows;

    select = {batch, kv, shape.index_heads, shape.budget, kEpsilon, kOffset};
    select.query_norm = rig.put(uniform(kIndexHeadSize, 0.75F, 1.25F));
    select.key_norm = rig.put(uniform(kIndexHeadSize, 0.75F, 1.25F));
    const float query_size = c.ties == Ties::kAllZero ? 0 : 3;
    select.queries = rig.put(uniform(rows * shape.index_heads * kIndexHeadSize, -query_size, query_size));
    select.raw_keys = rig.put(uniform(rows * kIndexHeadSize, -3, 3));
    if (shape.budget > 0) select.blocks = rig.put(std::vector<int>(rows * shape.budget, -2));

    attend = {batch, kv, shape.heads, shape.budget, kEpsilon};
    attend.gated = shape.gated;
    if (shape.normalised) {
      attend.query_norm = rig.put(uniform(kv.head_size, 0.75F, 1.25F));
      attend.key_norm = rig.put(uniform(kv.head_size, 0.75F, 1.25F));
    }
    const float bound = shape.normalised ? 3 : 1.7F;  // the tolerances are for scores of unit variance
    attend.queries_gates = rig.put(uniform(rows * shape.heads * attend.query_stride(), -bound, bound));
    attend.keys = rig.put(uniform(rows * shape.kv_heads * kv.head_size, -bound, bound));
    attend.values = rig.put(uniform(rows * shape.kv_heads * kv.head_size, -3, 3));
    attend.blocks = select.blocks;
    attend.out = rig.put(std::vector<float>(rows * shape.heads * kv.head_size, NAN));
  }

  std::vector<int> blocks() const { return rig_.get(select.blocks, select.batch.rows * select.budget); }
  std::vector<float> out() const {
    return rig_.get(attend.out, attend.batch.rows * attend.heads * attend.kv.head_size);
  }
  std::vector<float> state(std::size_t segment) const { return rig_.get(states_[segment], state_floats_); }
  std::size_t page_count() const { return pages_.size(); }
  std::vector<Half> page(std::size_t index) const { return rig_.get(pages_[index], page_halves_); }

  SelectBlocks select{};
  Attend attend{};

 private:
  static constexpr std::size_t kOffset = 512;  // of the layer, in pages and states
  static constexpr float kEpsilon = 1e-6F;

  float uniform(float low, float high) { return std::uniform_real_distribution(low, high)(random_); }
  std::vector<float> uniform(std::size_t count, float low, float high) {
    std::vector<float> values(count);
    for (float& value : values) value = uniform(low, high);
    return values;
  }

  /// A page whose first `tokens` have been seen.
  Half* make_page(const KvLayout& kv, int tokens) {
    std::vector<Half> page(page_halves_, Half{0xffff});
    const auto fill = [&](std::size_t offset, int count) {
      std::generate_n(&page[offset / sizeof(Half)], count, [&] { return to_half(uniform(-1.7F, 1.7F)); });
    };
    for (int head = 0; head < 2 * kv.kv_heads; ++head) {
      if (kv.type == KvType::kF16) {
        fill(kv.keys(head), tokens * kv.head_size);
        continue;
      }
      std::generate_n(reinterpret_cast<std::int8_t*>(page.data()) + kv.keys(head), tokens * kv.head_size,
                      [&] { return static_cast<std::int8_t>(uniform(-127.9F, 127.9F)); });
      for (int i = 0; i < tokens * kv.head_size / kKvGroup; ++i) {
        page[(kv.keys(head) + kv.scale(i % tokens, i / tokens)) / sizeof(Half)] = to_half(uniform(0.5F, 2) / 127);
      }
    }
    fill(kv.block_keys(), tokens / kBlockTokens * kIndexHeadSize);
    for (int block = 0; case_.ties == Ties::kRepeatedKeys && block < tokens / kBlockTokens; ++block) {
      Half* key = &page[kv.block_keys() / sizeof(Half) + block * kIndexHeadSize];
      const auto frequency = static_cast<float>(1 + random_() % 3);
      for (int i = 0; i < kIndexHeadSize; ++i) key[i] = to_half(std::sin(frequency * static_cast<float>(i * i)));
    }
    return pages_.emplace_back(rig_.put(page));
  }

  Batch make_batch(const KvLayout& kv) {
    std::vector<Segment> segments;
    std::vector<int> segment_of_row;
    int context_bound = case_.context_bound;
    for (const auto [start, rows] : case_.segments) {
      std::vector<std::uint8_t*> pages;
      for (int first = 0; first < start + rows; first += kPageTokens) {
        pages.push_back(reinterpret_cast<std::uint8_t*>(make_page(kv, std::clamp(start - first, 0, kPageTokens))));
      }
      const float* before = rig_.put(uniform(state_floats_, -1, 1));
      float* after = states_.emplace_back(rig_.put(std::vector<float>(state_floats_, -2)));
      segments.push_back({static_cast<int>(segment_of_row.size()), rows, start,
                          reinterpret_cast<const std::uint8_t*>(before), reinterpret_cast<std::uint8_t*>(after),
                          rig_.put(pages)});
      segment_of_row.insert(segment_of_row.end(), rows, static_cast<int>(segments.size()) - 1);
      context_bound = std::max(context_bound, start + rows);
    }

    std::vector<float> rotary;
    for (std::size_t row = 0; row < segment_of_row.size(); ++row) {
      const std::vector<float> angles = uniform(case_.shape.rotary_dims / 2, -3, 3);
      for (const float angle : angles) rotary.push_back(std::cos(angle));
      for (const float angle : angles) rotary.push_back(std::sin(angle));
    }
    return {static_cast<int>(segment_of_row.size()),
            static_cast<int>(segments.size()),
            context_bound,
            rig_.put(segments),
            rig_.put(segment_of_row),
            rig_.put(rotary),
            case_.shape.rotary_dims};
  }

  AttentionCase case_;
  AttentionRig& rig_;
  std::minstd_rand random_{7};
  std::size_t page_halves_;
  std::size_t state_floats_;
  std::vector<Half*> pages_;
  std::vector<float*> states_;
};

/// Rounding a query, a key or a weight to a half moves it by up to this much of itself.
inline constexpr double kHalfRounding = 0x1p-11;

/// A row's selection is the best that there is, bar scores so close that rounding could swap them.
inline void expect_best_blocks(const SelectBlocks& op, int row, std::span<const int> chosen) {
  const cpu::reference::Token token(op.batch, op.kv, row);
  ASSERT_TRUE(std::ranges::adjacent_find(chosen, std::greater_equal()) == chosen.end()) << "not ascending";
  ASSERT_GE(chosen.front(), 0);
  ASSERT_LT(chosen.back(), token.whole_blocks());

  std::vector<double> scores(token.whole_blocks());
  for (int head = 0; head < op.heads; ++head) {
    const cpu::reference::IndexHead query = cpu::reference::index_query(op, row, head);
    for (int block = 0; block < token.whole_blocks(); ++block) {
      const auto* key = reinterpret_cast<const Half*>(token.block_key(block).values);
      double product = 0;
      for (int i = 0; i < kIndexHeadSize; ++i) product += query[i] * to_float(key[i]);
      scores[block] += std::max(product, 0.0);
    }
  }
  double worst_taken = std::numeric_limits<double>::max();
  for (const int block : chosen) worst_taken = std::min(worst_taken, std::exchange(scores[block], 0));
  // A score's terms are near 1, and their errors independent.
  EXPECT_GE(worst_taken, std::ranges::max(scores) - 2 * kHalfRounding * std::sqrt(op.heads * kIndexHeadSize));
}

inline void expect_same_selection(const AttentionCase& c, const AttentionInputs& actual,
                                  const AttentionInputs& expected) {
  const SelectBlocks& op = expected.select;
  const std::vector<int> blocks = actual.blocks();
  for (int row = 0; row < op.batch.rows; ++row) {
    SCOPED_TRACE(::testing::Message() << "row " << row);
    const std::span chosen(&blocks[row * op.budget], op.budget);
    const std::span best(op.blocks + row * op.budget, op.budget);
    if (c.ties == Ties::kByChance && best.back() >= 0) {
      expect_best_blocks(op, row, chosen);
    } else {
      EXPECT_EQ(std::vector(chosen.begin(), chosen.end()), std::vector(best.begin(), best.end()));
    }
  }
  for (std::size_t i = 0; i < c.segments.size(); ++i) EXPECT_EQ(actual.state(i), expected.state(i)) << "segment " << i;
}

inline bool holds_codes(const KvLayout& kv, std::size_t byte) {
  return kv.type == KvType::kInt8 && byte >= kv.offset && byte < kv.block_keys() &&
         (byte - kv.offset) % kv.head_bytes() < kv.entry(kPageTokens);
}

inline void expect_same_pages(const AttentionInputs& actual, const AttentionInputs& expected) {
  for (std::size_t index = 0; index < expected.page_count(); ++index) {
    const std::vector<Half> got = actual.page(index);
    const std::vector<Half> want = expected.page(index);
    for (std::size_t i = 0; i < want.size(); ++i) {
      if (got[i].bits == want[i].bits) continue;
      if (holds_codes(expected.attend.kv, i * sizeof(Half))) {
        for (const int shift : {0, 8}) {  // a key that is near a tie may round the other way
          ASSERT_NEAR(static_cast<std::int8_t>(got[i].bits >> shift), static_cast<std::int8_t>(want[i].bits >> shift),
                      1)
              << "half " << i << " of page " << index;
        }
        continue;
      }
      ASSERT_NEAR(to_float(got[i]), to_float(want[i]), 2 * kHalfRounding * std::abs(to_float(want[i])) + 1e-6)
          << "half " << i << " of page " << index;
    }
  }
}

inline void expect_same_output(const AttentionInputs& actual, const AttentionInputs& expected) {
  const std::vector<float> got = actual.out();
  const std::vector<float> want = expected.out();
  const std::size_t head_size = expected.attend.kv.head_size;
  for (std::size_t first = 0; first < want.size(); first += head_size) {
    double error = 0;
    double size = 0;
    for (std::size_t i = first; i < first + head_size; ++i) {
      error += std::pow(got[i] - want[i], 2);
      size += std::pow(want[i], 2);
    }
    ASSERT_LE(std::sqrt(error / size), 3 * kHalfRounding) << "head " << first / head_size << " of the batch";
  }
}

inline void check_attention(AttentionRig& rig, const AttentionCase& c) {
  SCOPED_TRACE(::testing::Message() << "heads of " << c.shape.head_size << ", normalised " << c.shape.normalised
                                    << ", gated " << c.shape.gated);
  AttentionRig reference;
  const AttentionInputs expected(c, reference);
  const AttentionInputs actual(c, rig);

  if (c.shape.budget > 0) {
    reference.select_blocks(expected.select);
    rig.select_blocks(actual.select);
    expect_same_selection(c, actual, expected);
    if (::testing::Test::HasFailure()) return;
    std::ranges::copy(actual.blocks(), expected.select.blocks);  // both attend to the same, however near ties fell
  }
  reference.attend(expected.attend);
  rig.attend(actual.attend);
  expect_same_pages(actual, expected);
  expect_same_output(actual, expected);
}

/// The values that one token reads back from an int8 page, having stored `values` as its only head.
inline std::vector<float> through_int8_page(AttentionRig& rig, std::vector<float> values) {
  AttentionInputs inputs({.shape = {1, 1, 0, 0, 64, 128, false, false}, .segments = {{0, 1}}, .type = KvType::kInt8},
                         rig);
  values.resize(inputs.attend.kv.head_size);
  inputs.attend.values = rig.put(values);
  rig.attend(inputs.attend);
  return inputs.out();
}

inline void check_int8_rounding(AttentionRig& rig) {
  std::vector<float> given(128), read(128);
  const auto group = [&](int index, std::initializer_list<std::pair<float, float>> pairs) {
    for (int i = index * kKvGroup; const auto& pair : pairs) {
      std::tie(given[i], read[i]) = pair;
      i += 7;
    }
  };
  group(0, {{0.7F, 0}, {-254, -254}, {3, 4}, {5, 4}, {100.9F, 100}});  // steps of 2, and ties go to even
  group(1, {{0.1F, 0.125F}, {15.875F, 15.875F}});                      // its neighbour's outlier does not reach it
  group(2, {{1e30F, 64992}, {-1e5F, -64992}, {500, 511.75F}});         // the last group is all zeros
  EXPECT_EQ(through_int8_page(rig, given), read);
}

/// Segments that start at every residue of four and end at every residue of four, from `base` on.
inline std::vector<TokenRange> every_residue(int base) {
  std::vector<TokenRange> segments;
  for (int start = base; start < base + kBlockTokens; ++start) {
    for (int rows = 1; rows <= kBlockTokens; ++rows) segments.push_back({start, rows});
  }
  return segments;
}

}  // namespace varve::testing
