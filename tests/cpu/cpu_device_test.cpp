#include "cpu/each_instruction_set.h"

namespace varve::cpu {
namespace {

/// A few sums of some hundred terms in f32, taken in another order.
constexpr double kRounding = 64 * 0x1p-24;

class CpuOps : public testing::OnEachInstructionSet {};

VARVE_ON_EACH_INSTRUCTION_SET(CpuOps);

TEST_P(CpuOps, SwiGluOverTheWholeRange) {
  constexpr int kRows = 7;
  constexpr int kWidth = 1001;
  std::vector<float> gate = uniform(kRows * kWidth, -80, 80);
  std::ranges::copy(std::vector{0.0f, 1e4f, -1e4f, 100.0f, -100.0f}, gate.begin());
  const std::vector<float> up = uniform(kRows * kWidth);
  std::vector<float> out = unwritten(kRows * kWidth);
  device_.swiglu({kRows, kWidth, gate.data(), up.data(), out.data()});
  for (std::size_t i = 0; i < out.size(); ++i) {
    const double expected = gate[i] / (1 + std::exp(-double{gate[i]})) * up[i];
    ASSERT_NEAR(out[i], expected, 8 * 0x1p-24 * std::abs(expected) + 1e-33) << "gate " << gate[i];
  }
}

TEST_P(CpuOps, HyperRead) {
  constexpr int kStreams = 4;
  constexpr int kWidth = 160;
  constexpr int kRank = 64;
  constexpr int kChannels = kStreams * kWidth;
  const std::vector<float> norm = uniform(kChannels, 0.5f, 1.5f);
  const Matrix down = random_matrix(WeightType::BF16, kRank, kChannels);
  const Matrix up = random_matrix(WeightType::BF16, kChannels, kRank);
  const Matrix inject = random_matrix(WeightType::F32, kStreams, kChannels);

  struct Case {
    int rows;
    bool pending, weighted, injects;
  };
  for (const Case& c : {Case{1, false, false, true}, Case{3, true, false, true}, Case{70, true, true, true},
                        Case{2, true, true, false}}) {
    SCOPED_TRACE(::testing::Message() << c.rows << " rows");
    const std::vector<float> before = activations(c.rows * kStreams, kWidth);
    const std::vector<float> block = activations(c.rows, kWidth);
    const std::vector<float> block_weights = uniform(c.rows * kStreams, 0, 2);
    struct Result {
      std::vector<float> residual, out, stream_weights;
    };
    const auto run_on = [&](Device& device) {
      Result result{before, unwritten(c.rows * kWidth), unwritten(c.injects ? c.rows * kStreams : 0)};
      device.hyper_read({{result.residual.data(), c.rows, kStreams, kWidth},
                         {c.pending ? block.data() : nullptr, c.weighted ? block_weights.data() : nullptr},
                         1e-6f,
                         {norm.data(), down, up, c.injects ? inject : Matrix{}},
                         result.out.data(),
                         result.stream_weights.data()});
      return result;
    };
    const Result actual = run_on(device_);
    const Result expected = run_on(reference_);
    // The streams' outliers may cancel, in the residual and in their mean, so errors are set against the whole batch.
    testing::expect_close_rows(actual.residual, expected.residual, before.size(), kRounding);
    testing::expect_close_rows(actual.out, expected.out, block.size(), kRounding);
    testing::expect_close_rows(actual.stream_weights, expected.stream_weights, kStreams, kRounding);
  }
}

TEST_P(CpuOps, DeltaNetOverSegmentsOfManyLengths) {
  constexpr int kLengths[] = {1, 2, 19, 3};
  constexpr int kRows = 25;
  constexpr int kOffsetFloats = kDeltaHeadSize;
  DeltaNet op{.key_heads = 2, .value_heads = 6, .epsilon = 1e-6f, .state_offset = kOffsetFloats * sizeof(float)};
  const int state_floats = kOffsetFloats + static_cast<int>(op.state_bytes() / sizeof(float));
  const int values = kRows * op.value_heads * kDeltaHeadSize;

  std::deque<std::vector<float>> inputs;
  const auto input = [&](int count, float low, float high) {
    return inputs.emplace_back(uniform(count, low, high)).data();
  };
  op.convolution = input(op.channels() * kConvolutionTaps, -1, 1);
  op.decay = input(op.value_heads, -1, -0.01f);
  op.alpha_bias = input(op.value_heads, -2, 2);
  op.norm = input(kDeltaHeadSize, 0.5f, 1.5f);
  op.qkv = input(kRows * op.channels(), -2, 2);
  op.z = input(values, -4, 4);
  op.alpha = input(kRows * op.value_heads, -3, 3);
  op.beta = input(kRows * op.value_heads, -3, 3);
  const float* before = input(std::size(kLengths) * state_floats, -1, 1);

  const auto run_on = [&](Device& device) {
    std::vector<float> out = unwritten(values);
    std::vector<float> after(std::size(kLengths) * state_floats, 7.0f);
    std::vector<Segment> segments;
    std::vector<int> segment_of_row;
    for (const int rows : kLengths) {
      const int index = static_cast<int>(segments.size());
      segments.push_back({static_cast<int>(segment_of_row.size()), rows, 40,
                          reinterpret_cast<const std::uint8_t*>(&before[index * state_floats]),
                          reinterpret_cast<std::uint8_t*>(&after[index * state_floats]), nullptr});
      segment_of_row.insert(segment_of_row.end(), rows, index);
    }
    op.batch = {kRows, std::size(kLengths), 64, segments.data(), segment_of_row.data()};
    op.out = out.data();
    device.delta_net(op);
    return std::pair(out, after);
  };

  for (const DeltaGate gate : {DeltaGate::kSigmoid, DeltaGate::kSilu}) {
    op.gate = gate;
    const auto [out, state] = run_on(device_);
    const auto [expected_out, expected_state] = run_on(reference_);
    testing::expect_close_rows(out, expected_out, values / kRows, kRounding);
    testing::expect_close_rows(state, expected_state, kDeltaHeadSize, kRounding);
  }
}

}  // namespace
}  // namespace varve::cpu
