#include "model/kept_blocks.h"

#include <gtest/gtest.h>

#include <random>

#include "base/error.h"
#include "cpu/worker_pool.h"
#include "tiers/card_residence.h"
#include "tiers/fake_card.h"

namespace varve::testing {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20;

class KeptBlocksTest : public ::testing::Test {
 protected:
  static constexpr std::size_t kCardBytes = 64 * kMiB;
  static constexpr std::size_t kRamBytes = 40 * kMiB;  // more than is pinned in one piece

  KeptBlocksTest() { residence_.open(); }

  static std::uint8_t pattern(std::size_t offset, std::size_t seed) { return (offset + seed) % 251; }

  KeptBlocks::Handle keep(std::size_t bytes, std::size_t seed = 0) {
    const SharedBlock block = residence_.take(bytes);
    for (std::size_t offset = 0; offset < bytes; ++offset) block.get()[offset] = pattern(offset, seed);
    return kept_.keep(block, {&residence_, &lot_, bytes});
  }

  bool comes_back(const KeptBlocks::Handle& block, std::size_t seed = 0) {
    kept_.fetch({&block, 1});
    for (std::size_t offset = 0; offset < block->home.bytes; ++offset) {
      if (block->on_device.get()[offset] != pattern(offset, seed)) return false;
    }
    return true;
  }

  FakeCard card_{kCardBytes};
  cpu::WorkerPool pool_{1};
  CardResidence residence_{card_, pool_, kCardBytes};
  ParkingLot lot_{card_, pool_, kRamBytes};
  KeptBlocks kept_;
};

TEST_F(KeptBlocksTest, ABlockLeavesOnceNoSequenceHasItAndIsCopiedOnce) {
  const KeptBlocks::Handle block = keep(kMiB);
  SharedBlock in_use = block->on_device;
  EXPECT_EQ(kept_.keep(in_use, block->home), block);
  EXPECT_EQ(kept_.park(SIZE_MAX).freed_bytes, 0);

  in_use.reset();
  for (int trip = 0; trip < 2; ++trip) {
    EXPECT_EQ(kept_.park(SIZE_MAX).freed_bytes, kMiB);
    EXPECT_EQ(residence_.spare_bytes(), kCardBytes);
    EXPECT_TRUE(comes_back(block));
  }
  EXPECT_EQ(card_.downloaded_bytes, kMiB);
}

TEST_F(KeptBlocksTest, ParksAPieceAtATimeAndFetchesWithOneWait) {
  const std::vector blocks = {keep(kMiB), keep(kMiB), keep(kMiB)};
  EXPECT_EQ(kept_.park(kMiB + 1).freed_bytes, 2 * kMiB);
  EXPECT_EQ(kept_.park(kMiB + 1).freed_bytes, kMiB);
  EXPECT_EQ(kept_.fetch(blocks).size(), 3);
  EXPECT_EQ(card_.calls, 3);
  EXPECT_EQ(card_.waits, 1);
}

TEST_F(KeptBlocksTest, APieceKeepsItsMemoryUntilItHasLeft) {
  const std::vector blocks = {keep(kMiB, 0), keep(kMiB, 1)};
  EXPECT_EQ(kept_.park(2 * kMiB).freed_bytes, 2 * kMiB);
  EXPECT_EQ(card_.downloaded_bytes, 0);
  EXPECT_EQ(residence_.spare_bytes(), kCardBytes - 2 * kMiB);

  const KeptBlocks::Handle newcomer = keep(kMiB, 2);
  EXPECT_TRUE(comes_back(blocks[0], 0));
  EXPECT_TRUE(comes_back(blocks[1], 1));
  EXPECT_EQ(residence_.spare_bytes(), kCardBytes - 3 * kMiB);
}

TEST(ParkingLot, PinsRoomBesideAJobThatMayStoreOrFail) {
  constexpr std::size_t kBudget = 256 * kMiB;
  FakeCard card(kMiB);
  cpu::WorkerPool pool(1);
  ParkingLot lot(card, pool, kBudget);
  const std::vector<std::uint8_t> block(kMiB, 7);
  EXPECT_THROW(lot.prepare_during(kBudget, [] { throw std::runtime_error("planted"); }), std::runtime_error);
  EXPECT_EQ(lot.spare_bytes(), kBudget);

  std::vector<ParkingLot::Copy> copies;
  lot.prepare_during(kBudget, [&] { copies.push_back(lot.store(block.data(), kMiB)); });
  while (ParkingLot::Copy copy = lot.store(block.data(), kMiB)) copies.push_back(copy);
  EXPECT_EQ(copies.size(), kBudget / kMiB);
  EXPECT_EQ(card.pinned.size(), 8U);
  std::vector<std::uint8_t> read(kMiB);
  for (const ParkingLot::Copy& copy : copies) {
    lot.read(copy, read.data());
    ASSERT_EQ(read, block);
  }
}

TEST_F(KeptBlocksTest, AFetchThatFindsNoRoomChangesNothing) {
  const std::vector blocks = {keep(kMiB), keep(kMiB)};
  kept_.park(SIZE_MAX);
  SharedBlock hog = residence_.take(kCardBytes - kMiB);
  EXPECT_THROW(kept_.fetch(blocks), OutOfMemory);
  EXPECT_EQ(residence_.spare_bytes(), kMiB);
  hog.reset();
  kept_.send_back(kept_.fetch(blocks));
  EXPECT_EQ(residence_.spare_bytes(), kCardBytes);
  EXPECT_TRUE(comes_back(blocks.back()));
}

TEST_F(KeptBlocksTest, WorksWithoutPinning) {
  card_.allows_pinning = false;
  const KeptBlocks::Handle block = keep(kMiB);
  kept_.park(SIZE_MAX);
  EXPECT_TRUE(comes_back(block));
}

TEST_F(KeptBlocksTest, ScatteredFramesServeAnySizeWithinTheBudget) {
  std::mt19937 random(3);
  std::vector<KeptBlocks::Handle> blocks(24);
  std::size_t stranded_bytes = 0;
  for (std::size_t turn = 0; turn < 80; ++turn) {
    const std::size_t slot = turn < blocks.size() ? turn : random() % blocks.size();
    if (blocks[slot]) {
      ASSERT_TRUE(comes_back(blocks[slot], slot)) << turn;
    }
    blocks[slot] = keep(random() % (4 * kMiB), slot);
    stranded_bytes += kept_.park(SIZE_MAX).stranded_bytes;
    const KeptBlock& block = *blocks[slot];
    EXPECT_TRUE(block.in_ram || lot_.used_bytes() + block.home.bytes > kRamBytes) << turn;
  }
  EXPECT_GT(stranded_bytes, 0);
  std::size_t pinned_bytes = 0;
  for (const auto& [address, bytes] : card_.pinned) pinned_bytes += bytes;
  EXPECT_EQ(pinned_bytes, kRamBytes);
  blocks.clear();
  EXPECT_EQ(lot_.used_bytes(), 0);
}

}  // namespace
}  // namespace varve::testing
