#include "ops/vision.h"

#include "gpu/twins.h"

namespace varve::testing {
namespace {

class PatchAttention : public Twins {
 protected:
  /// The keys of later patches are `growth` times as large as the first's, so that earlier weights must shrink.
  void check(PatchGrid grid, int heads, int head_size, float growth, double tolerance) {
    expect_agreement(
        [&](Device& device, SyntheticData& data) {
          const int patches = grid.patches(), width = heads * head_size, stride = round_up(width, kGroupWeights);
          std::vector<float> qkv = data.host_floats(std::size_t{3} * patches * width);
          for (int i = 0; i < patches * width; ++i) {
            const int patch = i / width;
            qkv[(3 * patch + 1) * width + i % width] *=
                1 + (growth - 1) * static_cast<float>(patch) / static_cast<float>(patches);
          }
          const std::size_t turns = std::max(grid.rows, grid.columns) * head_size / 2;
          const AttendPatches op{grid,
                                 heads,
                                 head_size,
                                 stride,
                                 data.place(qkv),
                                 data.floats(std::size_t{3} * width, 0.3F),
                                 data.floats(turns, 0.7F),
                                 poisoned(data, patches * stride)};
          return Trial{[&device, op] { device.vision_ops().attend_patches(op); }, {{op.out, patches, stride}}};
        },
        tolerance);
  }
};
VARVE_ON_EACH_CARD(PatchAttention);

TEST_P(PatchAttention, OneToken) { check({2, 2}, 3, 72, 1, kHalfError); }
TEST_P(PatchAttention, WholeSteps) { check({8, 16}, 1, 64, 1, kHalfError); }
TEST_P(PatchAttention, RaggedStepsAndBlocks) { check({10, 14}, 2, 72, 1, kHalfError); }

// A score's error grows with its size, and becomes its weight's.
TEST_P(PatchAttention, ScoresThatOutgrowAHalf) { check({6, 36}, 1, 80, 20, 20 * kHalfError); }

TEST_P(PatchAttention, SeveralLaunches) {
  if (GetParam() != CardKind::kReal) GTEST_SKIP() << "too slow to emulate";
  check({110, 110}, 1, 72, 1, kHalfError);
}

}  // namespace
}  // namespace varve::testing
