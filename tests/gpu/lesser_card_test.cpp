#include "gpu/lesser_card.h"

#include <numeric>
#include <vector>

#include "gpu/kernels/link.h"
#include "gpu/uploader.h"
#include "support/cards.h"

namespace varve::testing {
namespace {

class LesserCards : public OnEachCard {};
VARVE_ON_EACH_CARD(LesserCards);

TEST_P(LesserCards, NeverOverlapLaunchesIfSoAsked) {
  const auto driver = gpu::handicapped(open_card(GetParam()), {.no_overlap = true});
  EXPECT_FALSE(gpu::Queue(*driver).overlaps_next());
  EXPECT_EQ(driver->info().link_limit, nullptr);
}

TEST_P(LesserCards, BookTheLinkForEveryTransferToTheCardAndNoOther) {
  constexpr std::size_t kBytes = 100'000;
  constexpr std::uint64_t kNsPerByte = 100;
  TestCard slow(gpu::handicapped(open_card(GetParam()), {.link_bytes_per_second = 1e9 / kNsPerByte}));
  const auto free_at = [&] { return slow.download(slow.queue().card().link_limit, 1)[0].free_at; };
  std::vector<std::uint8_t> values(kBytes);
  std::iota(values.begin(), values.end(), 1);
  std::uint8_t* first = slow.upload(values);
  std::uint8_t* second = slow.driver().allocate(kBytes);
  const std::uint64_t before = free_at();

  slow.driver().copy(second, first, kBytes, slow.queue().stream());
  EXPECT_EQ(slow.download(second, kBytes), values);
  EXPECT_EQ(free_at(), before);

  // A copy and a fetch on two streams at once take as long as one after the other.
  const gpu::Stream other = slow.driver().create_stream();
  slow.driver().copy(first, slow.driver().allocate_mapped(kBytes), kBytes, other);
  gpu::Uploader(slow.queue()).upload(second, values.data(), kBytes);
  slow.driver().synchronize(other);
  EXPECT_GE(free_at() - before, 2 * kBytes * kNsPerByte);
  EXPECT_EQ(slow.download(first, kBytes), std::vector<std::uint8_t>(kBytes));
}

TEST_P(LesserCards, BookTheLinkInFullForCopiesThatFollowEachOther) {
  constexpr std::size_t kBytes = 20'000, kCopies = 8;
  constexpr std::uint64_t kNsPerByte = 100;
  TestCard slow(gpu::handicapped(open_card(GetParam()), {.link_bytes_per_second = 1e9 / kNsPerByte}));
  const auto free_at = [&] { return slow.download(slow.queue().card().link_limit, 1)[0].free_at; };
  std::uint8_t* on_card = slow.upload(std::vector<std::uint8_t>(kBytes));
  const std::uint8_t* on_host = slow.driver().allocate_mapped(kBytes);
  const std::uint64_t before = free_at();
  for (std::size_t i = 0; i < kCopies; ++i) slow.driver().copy(on_card, on_host, kBytes, slow.queue().stream());
  EXPECT_GE(free_at() - before, kCopies * kBytes * kNsPerByte);
}

}  // namespace
}  // namespace varve::testing
