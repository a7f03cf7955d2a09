#include "cpu/attention.h"

#include "cpu/worker_pool.h"
#include "support/attention_check.h"

namespace varve::testing {
namespace {

using cpu::InstructionSet;

class FastRig final : public AttentionRig {
 public:
  FastRig(int threads, InstructionSet set) : pool_(threads), set_(set) {}

  void select_blocks(const SelectBlocks& op) override { cpu::select_blocks(pool_, op, set_); }
  void attend(const Attend& op) override { cpu::attend(pool_, op, set_); }

 private:
  cpu::WorkerPool pool_;
  InstructionSet set_;
};

class FastAttention : public ::testing::TestWithParam<InstructionSet> {
 protected:
  void SetUp() override {
    if (cpu::best_instruction_set(GetParam()) != GetParam()) GTEST_SKIP() << "no " << cpu::name_of(GetParam());
  }

  static void check(const AttentionCase& c) {
    FastRig rig(2, GetParam());
    check_attention(rig, c);
  }
};
INSTANTIATE_TEST_SUITE_P(, FastAttention,
                         ::testing::Values(InstructionSet::kPortable, InstructionSet::kAvx2, InstructionSet::kAvx512),
                         [](const auto& test) { return std::to_string(test.index); });

TEST_P(FastAttention, PromptThatOutgrowsTheBudgetAndAPage) { check({kTinyAttention, {{0, 70}}}); }
TEST_P(FastAttention, EveryResidueAcrossAPageEdge) { check({{2, 1, 2, 8}, every_residue(61)}); }
TEST_P(FastAttention, RaggedSegments) { check({{6, 1, 5, 40}, {{190, 19}, {0, 2}, {1100, 1}, {31, 7}}}); }
TEST_P(FastAttention, RealShapesAsTheyPassTheBudget) { check({kRealAttention, {{2049, 4}}}); }
TEST_P(FastAttention, Dense) { check({{8, 2, 0, 0}, {{0, 5}, {126, 5}, {700, 1}}}); }

TEST_P(FastAttention, TiesGoToTheLowerBlock) {
  check({{2, 1, 4, 8}, {{300, 3}}, Ties::kAllZero});
  check({{2, 1, 4, 100}, {{1000, 3}}, Ties::kRepeatedKeys});
}

TEST_P(FastAttention, ThreadsChangeNothing) {
  const auto output = [](int threads) {
    FastRig rig(threads, GetParam());
    const AttentionInputs inputs({{4, 2, 4, 100}, {{900, 5}}}, rig);
    rig.select_blocks(inputs.select);
    rig.attend(inputs.attend);
    return inputs.out();
  };
  EXPECT_EQ(output(1), output(3));
}

}  // namespace
}  // namespace varve::testing
