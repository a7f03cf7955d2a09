#include "gpu/twins.h"

namespace varve::testing {
namespace {

class UnawaitedWork : public Twins {};
VARVE_ON_EACH_CARD(UnawaitedWork);

// A sequence may end, and its state become an expert's slot, while its last rewind still reads that state.
TEST_P(UnawaitedWork, EndsBeforeABackgroundCopyBegins) {
  constexpr int kWidth = 1024, kDelays = 200;
  SyntheticData data(card(), card_memory_);
  const std::vector<float> state(kWidth, 1), expert(kWidth, 2);
  const std::span expert_bytes(reinterpret_cast<const std::uint8_t*>(expert.data()), kWidth * sizeof(float));
  ASSERT_TRUE(card().pin(expert_bytes));
  for (const std::optional<std::uint64_t> key : {std::optional<std::uint64_t>(1), std::optional<std::uint64_t>()}) {
    float* reused = data.place(state);
    float* out = poisoned(data, kWidth);
    const auto issue = [&] {
      for (int i = 0; i < kDelays; ++i) card().copy_rows({1, kWidth, 1, nullptr, reused, out});
    };
    card().run({.issue = issue, .key = key, .awaited = false}, {});
    card().await(
        card().copy_in_background(reinterpret_cast<std::uint8_t*>(reused), expert_bytes.data(), expert_bytes.size()));

    std::vector<float> got(kWidth);
    card().download(got.data(), out, expert_bytes.size());
    EXPECT_EQ(got, state);
    card().download(got.data(), reused, expert_bytes.size());
    EXPECT_EQ(got, expert);
  }
  card().unpin(expert_bytes);
}

}  // namespace
}  // namespace varve::testing
