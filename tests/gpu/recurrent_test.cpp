// The two ops that carry state from pass to pass, against the reference.

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <functional>
#include <numeric>
#include <random>
#include <span>

#include "cpu/reference/reference_device.h"
#include "gpu/launch/delta_net.h"
#include "gpu/launch/ngram.h"
#include "support/cards.h"

namespace varve::gpu {
namespace {

using Floats = std::vector<float>;

/// Sums of up to 2,560 terms in another order, and approximate exponentials.
constexpr double kF32Error = 2e-5;
/// Eight roundings to f16 lie between S and the output, each of at most 2^-11 / sqrt(3) in the mean.
constexpr double kF16Error = 8e-4;
constexpr int kOffsetFloats = 64;

/// A batch and its random inputs, the same every time, on a card or, without one, on the host.
class Inputs {
 public:
  explicit Inputs(testing::TestCard* card) : card_(card) {}

  template <class T>
  T* put(const std::vector<T>& values) {
    if (card_ != nullptr) return card_->upload(values);
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(values.data());
    return reinterpret_cast<T*>(host_.emplace_back(bytes, bytes + values.size() * sizeof(T)).data());
  }

  Floats get(const float* values, std::size_t count) {
    return card_ != nullptr ? card_->download(values, count) : Floats(values, values + count);
  }

  Floats uniform(std::size_t count, float low, float high) {
    Floats values(count);
    for (float& value : values) value = std::uniform_real_distribution(low, high)(random_);
    return values;
  }

  Batch batch(const std::vector<int>& lengths, std::size_t state_bytes) {
    state_floats_ = state_bytes / sizeof(float);
    const std::size_t padded = kOffsetFloats + state_floats_ + kOffsetFloats;
    std::vector<Segment> segments;
    std::vector<int> segment_of_row;
    for (const int length : lengths) {
      states_.push_back(put(Floats(padded, NAN)));
      segments.push_back({.first_row = static_cast<int>(segment_of_row.size()),
                          .rows = length,
                          .start = 100,
                          .state_in = reinterpret_cast<std::uint8_t*>(put(uniform(padded, -1, 1))),
                          .state_out = reinterpret_cast<std::uint8_t*>(states_.back())});
      segment_of_row.insert(segment_of_row.end(), length, static_cast<int>(segments.size()) - 1);
    }
    return {.rows = static_cast<int>(segment_of_row.size()),
            .segment_count = static_cast<int>(segments.size()),
            .segments = put(segments),
            .segment_of_row = put(segment_of_row)};
  }

  /// The same part of every segment's new state, end to end.
  Floats states(std::size_t first = 0, std::size_t count = std::dynamic_extent) {
    Floats all;
    for (const float* state : states_) {
      const Floats padded = get(state, kOffsetFloats + state_floats_ + kOffsetFloats);
      for (int i = 0; i < kOffsetFloats; ++i) {
        EXPECT_TRUE(std::isnan(padded[i]) && std::isnan(padded.rbegin()[i])) << "another layer's state was written";
      }
      const auto part = std::span(padded).subspan(kOffsetFloats, state_floats_).subspan(first, count);
      all.insert(all.end(), part.begin(), part.end());
    }
    return all;
  }

 private:
  testing::TestCard* card_;
  std::mt19937 random_{7};  // NOLINT(cert-msc51-cpp)
  std::deque<std::vector<std::uint8_t>> host_;
  std::vector<float*> states_;
  std::size_t state_floats_ = 0;
};

double norm(std::span<const float> values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

/// The relative error is within `bound` as a whole, and within eight times that in each run of 128. A run that is small
/// by cancellation has the error of a typical one.
void expect_close(const Floats& actual, const Floats& expected, double bound, const char* what) {
  constexpr std::size_t kRun = 128;
  Floats errors(expected.size());
  std::ranges::transform(actual, expected, errors.begin(), std::minus{});
  EXPECT_LE(norm(errors) / norm(expected), bound) << what;
  const double typical = norm(expected) * std::sqrt(double{kRun} / static_cast<double>(expected.size()));
  for (std::size_t first = 0; first + kRun <= expected.size(); first += kRun) {
    const double size = std::max(norm({&expected[first], kRun}), typical);
    ASSERT_LE(norm({&errors[first], kRun}) / size, 8 * bound) << what << " at " << first;
  }
}

struct DeltaCase {
  std::vector<int> lengths;
  int key_heads = 2;
  int value_heads = 6;
  DeltaGate gate = DeltaGate::kSigmoid;
  float key_bias = 0;  // added to the inputs of q and k, to make all keys alike
  float outlier = 1;   // the factor on every 97th channel of v
};

DeltaNet make_op(const DeltaCase& c, Inputs& inputs) {
  DeltaNet op{.key_heads = c.key_heads,
              .value_heads = c.value_heads,
              .gate = c.gate,
              .epsilon = 1e-6f,
              .state_offset = kOffsetFloats * sizeof(float)};
  op.batch = inputs.batch(c.lengths, op.state_bytes());
  const std::size_t channels = op.channels();
  const std::size_t heads = static_cast<std::size_t>(op.batch.rows) * c.value_heads;
  Floats decay(c.value_heads);
  for (int head = 0; head < c.value_heads; ++head) decay[head] = std::array{-0.002f, -158.0f, -0.1f, -2.0f}[head % 4];
  Floats qkv = inputs.uniform(op.batch.rows * channels, -2, 2);
  for (std::size_t i = 0; i < qkv.size(); ++i) {
    if (i % channels < 2u * c.key_heads * kDeltaHeadSize) {
      qkv[i] += c.key_bias;
    } else if (i % channels % 97 == 0) {
      qkv[i] *= c.outlier;
    }
  }
  Floats alpha = inputs.uniform(heads, -8, 3);
  alpha[heads / 2] = 120;  // past where a plain softplus overflows
  op.convolution = inputs.put(inputs.uniform(channels * kConvolutionTaps, -1, 1));
  op.decay = inputs.put(decay);
  op.alpha_bias = inputs.put(inputs.uniform(c.value_heads, -1, 1));
  op.norm = inputs.put(inputs.uniform(kDeltaHeadSize, 0.5f, 1.5f));
  op.qkv = inputs.put(qkv);
  op.z = inputs.put(inputs.uniform(heads * kDeltaHeadSize, -3, 3));
  op.alpha = inputs.put(alpha);
  op.beta = inputs.put(inputs.uniform(heads, -3, 5));
  op.out = inputs.put(Floats(heads * kDeltaHeadSize, NAN));
  return op;
}

class GpuDeltaNet : public testing::OnEachCard {
 protected:
  void check(const DeltaCase& c) {
    Inputs host(nullptr), device(&card());
    const DeltaNet expected = make_op(c, host), actual = make_op(c, device);
    cpu::ReferenceDevice().delta_net(expected);
    card().run([&](Queue& queue) { delta_net(queue, actual); });
    const double bound = actual.batch.rows <= kNarrowRows ? kF32Error : kF16Error;
    const std::size_t count = static_cast<std::size_t>(actual.batch.rows) * c.value_heads * kDeltaHeadSize;
    expect_close(device.get(actual.out, count), host.get(expected.out, count), bound, "output");
    const std::size_t matrix = actual.matrix_floats();
    expect_close(device.states(0, matrix), host.states(0, matrix), bound, "S");
    EXPECT_TRUE(device.states(matrix) == host.states(matrix)) << "history";
  }
};
VARVE_ON_EACH_CARD(GpuDeltaNet);

TEST_P(GpuDeltaNet, OneToken) { check({.lengths = {1}}); }
TEST_P(GpuDeltaNet, WidestNarrowSegment) { check({.lengths = {16}, .gate = DeltaGate::kSilu}); }
TEST_P(GpuDeltaNet, NarrowSegmentsShorterThanTheHistory) { check({.lengths = {2, 1, 9, 3}}); }
TEST_P(GpuDeltaNet, NarrowestWideSegment) { check({.lengths = {17}, .gate = DeltaGate::kSilu}); }
TEST_P(GpuDeltaNet, RaggedWideSegments) { check({.lengths = {1, 47, 2, 16, 3, 32, 1}}); }
TEST_P(GpuDeltaNet, ManyValueHeadsToAKeyHead) { check({.lengths = {20}, .key_heads = 1, .value_heads = 10}); }
TEST_P(GpuDeltaNet, KeysThatAreAllAlike) { check({.lengths = {70}, .key_bias = 6}); }
TEST_P(GpuDeltaNet, OutlierChannels) { check({.lengths = {40}, .outlier = 1000}); }
TEST_P(GpuDeltaNet, ErrorDoesNotGrowWithLength) {
  check({.lengths = {on_real_card() ? 8000 : 1000}, .key_heads = 1, .value_heads = 1});
}
TEST_P(GpuDeltaNet, RealHeads) {
  check({.lengths = {4}, .key_heads = 16, .value_heads = 48});
  check({.lengths = {on_real_card() ? 300 : 18}, .key_heads = 16, .value_heads = 48});
}

struct NgramCase {
  std::vector<int> lengths;
  int streams = 4;
  int width = 96;
  int dilation = 3;
};

NgramMix make_op(const NgramCase& c, Inputs& inputs) {
  NgramMix op{.residual = {.streams = c.streams, .width = c.width},
              .dilation = c.dilation,
              .epsilon = 1e-6f,
              .state_offset = kOffsetFloats * sizeof(float)};
  op.batch = inputs.batch(c.lengths, op.state_bytes());
  op.residual.rows = op.batch.rows;
  const std::size_t rows = op.batch.rows;
  const std::size_t channels = static_cast<std::size_t>(c.streams) * c.width;
  Floats key = inputs.uniform(rows * channels, -2, 2);
  std::fill_n(key.begin(), c.width, 0.0f);  // an agreement of exactly zero has no sign
  op.residual.values = inputs.put(inputs.uniform(rows * channels, -2, 2));
  op.key_norm = inputs.put(inputs.uniform(channels, 0.5f, 1.5f));
  op.query_norm = inputs.put(inputs.uniform(channels, 0.5f, 1.5f));
  op.convolution_norm = inputs.put(inputs.uniform(channels, 0.5f, 1.5f));
  op.convolution = inputs.put(inputs.uniform(channels * kNgramTaps, -1, 1));
  op.key = inputs.put(key);
  op.value = inputs.put(inputs.uniform(rows * c.width, -2, 2));
  return op;
}

class GpuNgram : public testing::OnEachCard {
 protected:
  void check(const NgramCase& c) {
    Inputs host(nullptr), device(&card());
    const NgramMix expected = make_op(c, host), actual = make_op(c, device);
    cpu::ReferenceDevice().ngram_mix(expected);
    card().run([&](Queue& queue) { ngram_mix(queue, actual); });
    const std::size_t count = static_cast<std::size_t>(actual.batch.rows) * c.streams * c.width;
    expect_close(device.get(actual.residual.values, count), host.get(expected.residual.values, count), kF32Error,
                 "residual");
    expect_close(device.states(), host.states(), kF32Error, "state");
  }
};
VARVE_ON_EACH_CARD(GpuNgram);

TEST_P(GpuNgram, OneToken) { check({.lengths = {1}}); }
TEST_P(GpuNgram, SegmentsShorterAndLongerThanTheHistory) { check({.lengths = {2, 9, 1, 23, 8}}); }
TEST_P(GpuNgram, OneStreamWithoutDilation) { check({.lengths = {2, 5}, .streams = 1, .dilation = 1}); }
TEST_P(GpuNgram, RealWidth) { check({.lengths = {4, 12}, .width = 2560}); }

}  // namespace
}  // namespace varve::gpu
