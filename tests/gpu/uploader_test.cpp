#include "gpu/uploader.h"

#include <numeric>
#include <vector>

#include "gpu/kernels/rows.h"
#include "support/cards.h"

namespace varve::testing {
namespace {

class Uploads : public OnEachCard {};
VARVE_ON_EACH_CARD(Uploads);

TEST_P(Uploads, ArriveWholeThoughTheSourceIsReusedAndTheRingWraps) {
  gpu::Uploader uploader(card().queue());
  std::vector<std::pair<std::uint8_t*, std::vector<std::uint8_t>>> sent;
  std::vector<std::uint8_t> source;
  for (const std::size_t bytes : {1'500'000, 7, 1'500'000, 1'500'000, 3'000'000}) {
    sent.emplace_back(card().allocate<std::uint8_t>(bytes), std::vector<std::uint8_t>(bytes));
    std::iota(sent.back().second.begin(), sent.back().second.end(), static_cast<std::uint8_t>(sent.size()));
  }
  for (const auto& [address, values] : sent) {
    source = values;
    uploader.upload(address, source.data(), source.size());
  }
  for (const auto& [address, values] : sent) EXPECT_TRUE(card().download(address, values.size()) == values);
}

// Otherwise a kernel that reads its segments early could find the previous pass's.
TEST_P(Uploads, EndBeforeTheNextKernelStarts) {
  gpu::Queue& queue = card().queue();
  gpu::Uploader uploader(queue);
  const std::int32_t value = 5;
  uploader.upload(card().allocate<std::int32_t>(1), &value, sizeof(value));
  EXPECT_FALSE(queue.overlaps_next());
  queue.launch(gpu::kFetchWords, {1}, 0, {});
  EXPECT_EQ(queue.overlaps_next(), queue.card().overlaps_launches);
  queue.driver().synchronize(queue.stream());
}

}  // namespace
}  // namespace varve::testing
