#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "computed_tensor.h"
#include "cpu/reference/reference_device.h"
#include "cpu/worker_pool.h"
#include "fake_card.h"
#include "format/pack.h"
#include "tiers/card_residence.h"
#include "tiers/host_residence.h"

namespace varve {
namespace {

constexpr int kExperts = 64;
constexpr int kWidth = 64;
constexpr int kHidden = 32;
constexpr std::size_t kRecordBytes = sizeof(float) * 3 * kWidth * kHidden;
constexpr std::size_t kMiB = std::size_t{1} << 20;

float weight(std::uint64_t element) { return static_cast<float>(element * 7919 % 1009) / 5000 - 0.1F; }

class Residences : public ::testing::Test {
 protected:
  /// Gate and up share a tensor.
  ExpertSource source() const {
    return {kExperts, {&gate_up, 0, kHidden}, {&gate_up, kHidden, kHidden}, {&down, 0, kWidth}};
  }

  cpu::WorkerPool pool{2};
  Tensor gate_up = testing::computed_tensor({kWidth, 2 * kHidden, kExperts}, weight);
  Tensor down = testing::computed_tensor({kHidden, kWidth, kExperts}, weight);
};

class OnACard : public Residences {
 protected:
  void open() {
    residence.emplace(card, pool, card.free_bytes());
    weights = residence->allocate(1000);
    for (int layer = 0; layer < 3; ++layer) last_bank = residence->load_experts(source());
    residence->open();
  }

  /// Fills its workspace, as a real pass would.
  std::span<std::uint8_t> pass(int rows, std::size_t bytes) {
    const std::span<std::uint8_t> workspace = residence->begin_pass(rows, bytes);
    std::ranges::fill(workspace, 1);
    EXPECT_TRUE(card.all_are_sound());
    std::vector<Route> routes(rows);
    for (int layer = 0; layer < 3; ++layer) {
      for (Route& route : routes) route.expert = static_cast<int>(random() % kExperts);
      card.host().observe(layer, routes, 1);
    }
    card.land(5);
    residence->end_pass();
    return workspace;
  }

  testing::FakeCard card{2 * kMiB};
  std::optional<CardResidence> residence;
  std::uint8_t* weights = nullptr;
  ExpertBank last_bank{};
  std::minstd_rand random;
};

TEST(BlockHeap, TakesFromTheTopAndJoinsHoles) {
  BlockHeap heap(100);
  const ByteRange top = heap.take(10, 0).value();
  const ByteRange middle = heap.take(30, 0).value();
  const ByteRange low = heap.take(20, 0).value();
  EXPECT_EQ(low, (ByteRange{40, 60}));
  EXPECT_FALSE(heap.take(20, 21));
  heap.give_back(top);
  heap.give_back(middle);
  EXPECT_EQ(heap.lowest_taken(), 40U);
  EXPECT_EQ(heap.take(40, 0), (ByteRange{60, 100}));
  heap.give_back({60, 100});
  heap.give_back(low);
  EXPECT_EQ(heap.take(100, 0), (ByteRange{0, 100}));
  EXPECT_EQ(heap.lowest_taken(), 0U);
}

TEST_F(Residences, ABankHoldsEachExpertsOwnRows) {
  ExpertArena arena(pool);
  const ExpertBank bank = arena.load(source(), {});
  ASSERT_EQ(bank.shape.record_bytes(), kRecordBytes);
  for (const int expert : {0, 1, kExperts - 1}) {
    const FeedForward matrices = bank.shape.at(bank.record(expert));
    std::vector<float> row(kWidth);
    decode_packed_row(matrices.gate, 17, row);
    EXPECT_EQ(row[5], weight((expert * 2 * kHidden + 17) * kWidth + 5));
    decode_packed_row(matrices.up, 17, row);
    EXPECT_EQ(row[5], weight((expert * 2 * kHidden + kHidden + 17) * kWidth + 5));
    decode_packed_row(matrices.down, 63, std::span(row).first(kHidden));
    EXPECT_EQ(row[5], weight((expert * kWidth + 63) * kHidden + 5));
  }
}

TEST_F(Residences, TheHostKeepsToItsBudgetAndRecovers) {
  cpu::ReferenceDevice device;
  HostResidence residence(device, pool, 4 * kMiB);
  EXPECT_THROW(residence.allocate(5 * kMiB), OutOfMemory);
  residence.allocate(kMiB);
  residence.open();

  auto block = residence.take(2 * kMiB);
  EXPECT_THROW(residence.take(2 * kMiB), OutOfMemory);
  EXPECT_THROW(residence.begin_pass(100, 2 * kMiB), OutOfMemory);
  block.reset();
  residence.begin_pass(100, 2 * kMiB);
  residence.end_pass();
  EXPECT_NO_THROW(residence.take(3 * kMiB)) << "a wide pass gives its workspace back";
  residence.begin_pass(1, 256);
  residence.end_pass();
  EXPECT_THROW(residence.take(3 * kMiB), OutOfMemory) << "a narrow pass keeps it";
}

TEST_F(OnACard, WorkspaceAndPagesAreBorrowedFromTheExpertsAndGivenBack) {
  open();
  const std::uint8_t* base = pass(1, 4096).data();
  EXPECT_GE(base, weights + 1000);
  const std::size_t full = residence->statistics().cached;
  EXPECT_GE(full, 2 * kMiB / kRecordBytes - 2);

  std::vector<std::shared_ptr<std::uint8_t>> pages;
  constexpr std::size_t kPageBytes = 30'000;
  for (int round = 0; round < 20; ++round) {
    std::fill_n(pages.emplace_back(residence->take(kPageBytes)).get(), kPageBytes, 2);
    EXPECT_EQ((round % 4 == 0 ? pass(100, kMiB) : pass(8, 4096)).data(), base);
  }
  for (const auto& page : pages) EXPECT_EQ(std::count(page.get(), page.get() + kPageBytes, 2), kPageBytes);
  EXPECT_LE(residence->statistics().cached, full - 20 * kPageBytes / kRecordBytes);
  EXPECT_THROW(residence->begin_pass(100, 3 * kMiB / 2), OutOfMemory);

  pages.clear();
  for (int round = 0; round < 20; ++round) pass(1, 4096);
  EXPECT_EQ(residence->statistics().cached, full);
}

TEST_F(OnACard, TheHostComputesAMiss) {
  open();
  constexpr int kExpert = 9;
  std::vector<float> input(kWidth);
  input[3] = 2;
  std::vector<float> out(kWidth);
  const Miss miss{kExpert, input.data(), out.data()};
  card.host().compute(last_bank, {&miss, 1});

  double expected = 0;
  for (int row = 0; row < kHidden; ++row) {
    const double gate = 2 * weight((kExpert * 2 * kHidden + row) * kWidth + 3);
    const double up = 2 * weight((kExpert * 2 * kHidden + kHidden + row) * kWidth + 3);
    expected += weight(kExpert * kWidth * kHidden + row) * gate / (1 + std::exp(-gate)) * up;
  }
  EXPECT_NEAR(out[0], expected, 1e-4 * std::abs(expected));
}

TEST_F(OnACard, BanksStayPinnedUntilTheLastCopyHasLanded) {
  open();
  EXPECT_EQ(card.pinned.size(), 3U);
  EXPECT_EQ(card.pinned[last_bank.records], kExperts * kRecordBytes);
  pass(16, 4096);
  ASSERT_GT(card.in_flight(), 0U);
  residence.reset();
  EXPECT_EQ(card.in_flight(), 0U);
  EXPECT_TRUE(card.pinned.empty());
}

TEST_F(OnACard, ARefusedPinIsAWarning) {
  card.allows_pinning = false;
  ::testing::internal::CaptureStderr();
  open();
  EXPECT_NE(::testing::internal::GetCapturedStderr().find("refused to pin 4.5 MiB"), std::string::npos);
  EXPECT_GT(card.published(), 0U);
}

}  // namespace
}  // namespace varve
