#include "cpu/attention.h"

#include "cpu/each_instruction_set.h"
#include "cpu/worker_pool.h"
#include "support/attention_check.h"

namespace varve::testing {
namespace {

using cpu::InstructionSet;

class FastRig final : public AttentionRig {
 public:
  FastRig(cpu::WorkerPool& pool, InstructionSet set) : pool_(pool), set_(set) {}

  void select_blocks(const SelectBlocks& op) override { cpu::select_blocks(pool_, op, set_); }
  void attend(const Attend& op) override { cpu::attend(pool_, op, set_); }

 private:
  cpu::WorkerPool& pool_;
  InstructionSet set_;
};

class FastAttention : public OnEachInstructionSet {
 protected:
  void check(const AttentionCase& c) {
    FastRig rig(pool_, GetParam());
    check_attention(rig, c);
  }
};
VARVE_ON_EACH_INSTRUCTION_SET(FastAttention);

TEST_P(FastAttention, PromptThatOutgrowsTheBudgetAndAPage) { check({kTinyAttention, {{0, 70}}}); }
TEST_P(FastAttention, EveryResidueAcrossAPageEdge) { check({{2, 1, 2, 8}, every_residue(61)}); }
TEST_P(FastAttention, RaggedSegments) { check({{6, 1, 5, 40}, {{190, 19}, {0, 2}, {1100, 1}, {31, 7}}}); }
TEST_P(FastAttention, RealShapesAsTheyPassTheBudget) { check({kRealAttention, {{2049, 4}}}); }
TEST_P(FastAttention, Dense) { check({{8, 2, 0, 0}, {{0, 5}, {126, 5}, {700, 1}}}); }
TEST_P(FastAttention, LlamaShapes) { check({kLlamaAttention, {{0, 70}, {300, 1}}}); }

TEST_P(FastAttention, EveryKindOfHead) {
  for (const AttentionShape& shape : every_kind_of_head()) check({shape, {{0, 3}, {126, 4}}});
}

TEST_P(FastAttention, Int8Pages) {
  check({.shape = {2, 1, 2, 8}, .segments = every_residue(61), .type = KvType::kInt8});
  check({.shape = kLlamaAttention, .segments = {{0, 9}, {300, 1}}, .type = KvType::kInt8});
  FastRig rig(pool_, GetParam());
  check_int8_rounding(rig);
}

TEST(ReferenceAttention, Int8PagesRoundEachGroupByItself) {
  AttentionRig rig;
  check_int8_rounding(rig);
}

TEST_P(FastAttention, TiesGoToTheLowerBlock) {
  check({{2, 1, 4, 8}, {{300, 3}}, Ties::kAllZero});
  check({{2, 1, 4, 100}, {{1000, 3}}, Ties::kRepeatedKeys});
}

TEST_P(FastAttention, ThreadsChangeNothing) {
  const auto output = [](int threads) {
    cpu::WorkerPool pool(threads);
    FastRig rig(pool, GetParam());
    const AttentionInputs inputs({{4, 2, 4, 100}, {{900, 5}}}, rig);
    rig.select_blocks(inputs.select);
    rig.attend(inputs.attend);
    return inputs.out();
  };
  EXPECT_EQ(output(1), output(3));
}

}  // namespace
}  // namespace varve::testing
