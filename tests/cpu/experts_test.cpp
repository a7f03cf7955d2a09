#include <thread>

#include "base/error.h"
#include "cpu/each_instruction_set.h"
#include "cpu/expert_kernels.h"

namespace varve::cpu {
namespace {

constexpr int kWidth = 256;
constexpr int kHidden = 192;
constexpr int kExperts = 6;

/// A hidden value that lies on a boundary may round the other way, by 1 / 127 of its group's largest.
constexpr double kOneStep = 1.0 / 127;

class CpuExperts : public testing::OnEachInstructionSet {
 protected:
  FeedForward random_network(WeightType gate, WeightType up, WeightType down, int hidden) {
    return {random_matrix(gate, hidden, width_), random_matrix(up, hidden, width_),
            random_matrix(down, width_, hidden)};
  }

  ExpertBank random_bank(WeightType gate, WeightType up, WeightType down) {
    records_.clear();
    FeedForward network{};
    for (int expert = 0; expert < kExperts; ++expert) {
      network = random_network(gate, up, down, kHidden);
      for (const Matrix& m : {network.gate, network.up, network.down})
        records_.insert(records_.end(), m.data, m.data + m.bytes());
    }
    return {0, kExperts, network, records_.data()};
  }

  void check(const ExpertBank& bank, const FeedForward& shared, int rows, double tolerance) {
    constexpr int kUsed = 3;
    const std::vector<float> input = activations(rows, width_);
    const std::vector<float> shared_scores = uniform(rows, -3, 3);
    const std::vector<float> scores = uniform(rows * kExperts);
    std::vector<Route> routes(rows * kUsed);
    reference_.route({rows, kExperts, kUsed, scores.data(), routes.data()});
    const auto run_on = [&](Device& device) {
      std::vector<float> out = unwritten(rows * width_);
      device.experts({rows, kUsed, bank, shared, input.data(), routes.data(), shared_scores.data(), out.data()});
      return out;
    };
    testing::expect_close_rows(run_on(device_), run_on(reference_), width_, tolerance);
  }

  int width_ = kWidth;

 private:
  std::vector<std::uint8_t> records_;
};

VARVE_ON_EACH_INSTRUCTION_SET(CpuExperts);

TEST_P(CpuExperts, QuantisedWithAWiderSharedExpert) {
  const ExpertBank bank = random_bank(WeightType::IQ3_S, WeightType::IQ2_S, WeightType::Q2_0);
  const FeedForward shared = random_network(WeightType::Q4_K, WeightType::Q5_K, WeightType::Q5_0, kHidden + 32);
  for (const int rows : {1, 515, 4}) check(bank, shared, rows, kOneStep);
}

TEST_P(CpuExperts, FloatWithANarrowerSharedExpert) {
  const ExpertBank bank = random_bank(WeightType::F16, WeightType::BF16, WeightType::F32);
  check(bank, random_network(WeightType::F16, WeightType::F16, WeightType::F16, 32), 9, 1e-5);
}

TEST_P(CpuExperts, AMissIsTheSameAloneAndAmongOthers) {
  const ExpertBank bank = random_bank(WeightType::IQ3_XXS, WeightType::IQ3_XXS, WeightType::IQ4_NL);
  const std::vector<float> inputs = activations(2, kWidth);
  std::vector<std::vector<float>> outs(4, unwritten(kWidth));
  const Miss misses[] = {{1, &inputs[kWidth], outs[0].data()},
                         {1, inputs.data(), outs[1].data()},
                         {2, inputs.data(), outs[2].data()},
                         {5, &inputs[kWidth], outs[3].data()}};
  ExpertKernels kernels(pool_, GetParam());
  kernels.compute(bank, {});
  kernels.compute(bank, misses);

  for (std::size_t i = 0; i < outs.size(); ++i) {
    const FeedForward expert = bank.shape.at(bank.record(misses[i].expert));
    std::vector<float> gate(kHidden);
    std::vector<float> up(kHidden);
    std::vector<float> hidden(kHidden);
    std::vector<float> expected(kWidth);
    reference_.project({1, misses[i].input, 2, {{expert.gate, gate.data()}, {expert.up, up.data()}}});
    reference_.swiglu({1, kHidden, gate.data(), up.data(), hidden.data()});
    reference_.project({1, hidden.data(), 1, {{expert.down, expected.data()}}});
    testing::expect_close_rows(outs[i], expected, kWidth, kOneStep);

    std::vector<float> alone = unwritten(kWidth);
    const Miss miss{misses[i].expert, misses[i].input, alone.data()};
    kernels.compute(bank, {&miss, 1});
    EXPECT_EQ(alone, outs[i]);
  }
}

TEST_P(CpuExperts, AChoreIsDoneByTheCallerAndMayFail) {
  const ExpertBank bank = random_bank(WeightType::IQ3_XXS, WeightType::IQ3_XXS, WeightType::IQ4_NL);
  const std::vector<float> input = activations(1, kWidth);
  std::vector<float> out = unwritten(kWidth);
  const Miss misses[] = {{2, input.data(), out.data()}};
  WorkerPool pool(3);
  ExpertKernels kernels(pool, GetParam());
  kernels.compute(bank, misses);
  const std::vector<float> expected = out;

  EXPECT_THROW(kernels.compute_beside(bank, misses, [] { fail("the card has gone"); }), Error);
  std::ranges::fill(out, 0);
  std::vector<std::thread::id> doers;
  kernels.compute_beside(bank, misses, [&] { doers.push_back(std::this_thread::get_id()); });
  EXPECT_EQ(doers, std::vector{std::this_thread::get_id()});
  EXPECT_EQ(out, expected);
}

TEST_P(CpuExperts, AnInputOfSeveralPieces) {
  width_ = 23 * kGroupWeights;
  const ExpertBank bank = random_bank(WeightType::Q4_0, WeightType::IQ4_NL, WeightType::Q8_0);
  check(bank, random_network(WeightType::Q8_0, WeightType::Q8_0, WeightType::Q8_0, kHidden), 3, kOneStep);
}

TEST_P(CpuExperts, TheNumberOfThreadsChangesNothing) {
  constexpr int kRows = kMaxTileOperands + 3;
  const ExpertBank bank = random_bank(WeightType::IQ2_S, WeightType::IQ4_XS, WeightType::Q2_0);
  const std::vector<float> inputs = activations(kRows, kWidth);
  const auto compute_on = [&](int threads) {
    std::vector<float> outs = unwritten((kRows + 1) * kWidth);
    std::vector<Miss> misses{{0, inputs.data(), &outs[kRows * kWidth]}};
    for (int row = 0; row < kRows; ++row) misses.push_back({4, &inputs[row * kWidth], &outs[row * kWidth]});
    WorkerPool pool(threads);
    ExpertKernels(pool, GetParam()).compute(bank, misses);
    return outs;
  };
  const std::vector<float> expected = compute_on(1);
  for (const int threads : {2, 5, 7}) EXPECT_EQ(compute_on(threads), expected) << threads << " threads";
}

}  // namespace
}  // namespace varve::cpu
