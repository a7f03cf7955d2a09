#include "tiers/ram_tier.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <numeric>

#include "computed_tensor.h"
#include "cpu/worker_pool.h"
#include "fake_card.h"
#include "synthetic_router.h"
#include "tiers/card_residence.h"

namespace varve {
namespace {

using Place = ExpertStore::Place;
using testing::SyntheticRouter;

constexpr int kBanks = 3;
constexpr int kExperts = SyntheticRouter::kExperts;
constexpr int kAll = kBanks * kExperts;
constexpr int kWidth = 32;
constexpr int kMatrixWeights = kWidth * kWidth;
constexpr std::size_t kRecordBytes = 3 * sizeof(float) * kMatrixWeights;

/// Banks on a disk that can fail or stall. Every weight of an expert is its number among all.
class OnDisk : public ::testing::Test {
 protected:
  OnDisk() {
    for (int bank = 0; bank < kBanks; ++bank) {
      tensors.push_back(testing::computed_tensor({kWidth, kWidth, kExperts}, [this, bank](std::uint64_t element) {
        const int number = bank * kExperts + static_cast<int>(element / kMatrixWeights);
        if (number == unreadable) fail("bad sector");
        if (number == stalling) resumed.wait();
        return static_cast<float>(number);
      }));
    }
  }

  ExpertSource source(int bank) const {
    const ExpertRows rows{&tensors[bank], 0, kWidth};
    return {kExperts, rows, rows, rows};
  }

  static bool is_record_of(const std::uint8_t* record, int bank, int expert) {
    const auto weight = static_cast<float>(bank * kExperts + expert);
    const auto* first = reinterpret_cast<const std::uint8_t*>(&weight);
    return std::equal(first, first + sizeof(float), record) &&
           std::equal(record + sizeof(float), record + kRecordBytes, record);
  }

  static std::vector<int> numbers(int first, int count) {
    std::vector<int> all(count);
    std::iota(all.begin(), all.end(), first);
    return all;
  }

  void use(int bank, const std::vector<int>& experts) {
    std::vector<int> seen;
    use_in_groups(banks[bank], experts, [&](std::span<const HeldExpert> group) {
      for (const auto [expert, record] : group) {
        EXPECT_TRUE(is_record_of(record, bank, expert)) << bank << " " << expert;
        seen.push_back(expert);
      }
    });
    EXPECT_TRUE(std::ranges::is_permutation(seen, experts));
  }

  std::vector<int> kept() const {
    std::vector<int> found;
    for (const int number : numbers(0, kAll)) {
      if (banks[0].store->place(number / kExperts, number % kExperts) == Place::kKept) found.push_back(number);
    }
    return found;
  }

  std::atomic<int> unreadable = -1;
  std::atomic<int> stalling = -1;
  std::promise<void> resume;
  std::shared_future<void> resumed = resume.get_future();
  std::vector<Tensor> tensors;
  std::vector<ExpertBank> banks;
};

class Tier : public OnDisk {
 protected:
  /// Returns the bytes that it took.
  std::size_t open(int records, const ExpertOrder& order = {},
                   std::chrono::milliseconds patience = std::chrono::minutes(1)) {
    banks.clear();
    tier.emplace(ExpertRam{.bytes = records * kRecordBytes, .patience = patience});
    for (int bank = 0; bank < kBanks; ++bank) banks.push_back(tier->add(source(bank)));
    std::size_t bytes = 0;
    for (const Pages& memory : tier->allocate({})) bytes += memory.size();
    tier->fill(order);
    tier->begin_pass(true);
    return bytes;
  }

  std::optional<RamTier> tier;
};

TEST_F(Tier, LendsEveryRecordWithinAnyBudget) {
  for (const int records : {2, 3, 100, 700}) {
    EXPECT_EQ(open(records), records * kRecordBytes);
    SyntheticRouter router(1);
    for (const int rows : {1, 8, 20, 2}) {
      tier->begin_pass(rows <= kNarrowRows);
      for (int bank = 0; bank < kBanks; ++bank) {
        std::vector<int> experts;
        for (const Route& route : router.next(rows)) {
          if (std::ranges::count(experts, route.expert) == 0) experts.push_back(route.expert);
        }
        use(bank, experts);
      }
    }
  }
}

TEST_F(Tier, StartsWithTheBestAndKeepsWhatDecodingUses) {
  open(6, {{2, 500}, {1, 400}, {0, 300}, {0, 200}, {0, 100}});  // two of the six are the ring
  EXPECT_EQ(kept(), (std::vector{200, 300, kExperts + 400, 2 * kExperts + 500}));
  use(0, {200});
  use(0, {7});
  use(0, {7, 200});
  EXPECT_EQ(kept(), (std::vector{7, 200, kExperts + 400, 2 * kExperts + 500}));
  EXPECT_EQ(tier->counts().reads, 1U);
}

TEST_F(Tier, APromptReadsWhatIsLackingOnceAndDisplacesNothing) {
  open(kAll / 2);
  const std::vector<int> before = kept();
  tier->begin_pass(false);
  for (int bank = 0; bank < kBanks; ++bank) {
    use(bank, numbers(0, kExperts));
    if (bank == 0) {
      EXPECT_TRUE(std::ranges::any_of(numbers(0, kExperts), [&](int expert) {
        return tier->place(1, expert) == Place::kComing || tier->place(1, expert) == Place::kPassing;
      })) << "the disk works a layer ahead";
    }
  }
  EXPECT_EQ(kept(), before);
  EXPECT_EQ(tier->counts().reads, kAll - before.size());
}

TEST_F(Tier, AFailedReadIsAnErrorForWhoeverNeedsItAndIsTriedAgain) {
  open(12);
  for (const bool narrow : {true, false}) {
    tier->begin_pass(narrow);
    const int first = narrow ? 100 : 200;
    unreadable = first + 5;
    EXPECT_THROW(use(0, numbers(first, 20)), Error);
    use(0, numbers(first + 6, 20));
    unreadable = -1;
    use(0, numbers(first, 20));
  }
}

TEST_F(Tier, AStalledReadIsAnErrorThatNamesTheFile) {
  open(2, {}, std::chrono::milliseconds(20));
  stalling = 100;
  try {
    use(0, {100});
    ADD_FAILURE() << "it was read";
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(), "the disk has taken over 20 ms to read an expert from computed.gguf");
  }
  resume.set_value();
  while (!tier->at_hand(0, 100)) std::this_thread::yield();
  use(0, {100});
}

TEST(FiledExperts, ScatteredPiecesMakeTheSameRecord) {
  constexpr int kColumns = 2048, kRows = 77;  // which ends in a part of a tile
  const Tensor tensor = testing::computed_tensor({kColumns, 2 * kRows, 2},
                                                 [](std::uint64_t element) { return static_cast<float>(element); });
  const ExpertSource source{2, {&tensor, 0, kRows}, {&tensor, kRows, kRows}, {&tensor, 1, kRows}};
  const auto record_by = [](const FiledExperts& file) {
    std::vector<std::uint8_t> record(file.shape().record_bytes(), 0xEE), buffer;
    for (int piece = 0; piece < file.pieces(); ++piece) file.read(1, piece, record.data(), buffer);
    return record;
  };
  const FiledExperts scattered(source, FiledExperts::Access::kScattered);
  EXPECT_GT(scattered.pieces(), 6);
  EXPECT_TRUE(record_by(scattered) == record_by({source, FiledExperts::Access::kInOrder}));
}

class BesideACard : public OnDisk {
 protected:
  static constexpr int kOnCard = kAll * 3 / 8;

  void open(std::optional<int> records) {
    residence.emplace(card, pool, card.free_bytes());
    if (records) residence->keep_experts_in({.bytes = *records * kRecordBytes});
    for (int bank = 0; bank < kBanks; ++bank) {
      banks.push_back(residence->load_experts(source(bank)));
      routers.emplace_back(bank);
    }
    residence->open();
  }

  /// As a card does it, with the host's share of the work.
  void decode(int passes, std::size_t workspace_bytes = 256) {
    for (int pass = 0; pass < passes; ++pass) {
      residence->begin_pass(4, workspace_bytes);
      for (int bank = 0; bank < kBanks; ++bank) {
        const std::vector<Route> routes = routers[bank].next(4);
        std::vector<int> missed;
        for (const auto [expert, weight] : routes) {
          if (const std::uint8_t* slot = card.slot(bank, expert)) {
            ASSERT_TRUE(is_record_of(slot, bank, expert));
          } else if (std::ranges::count(missed, expert) == 0) {
            missed.push_back(expert);
          }
        }
        use(bank, missed);
        for (int lull = 0; lull < 20; ++lull) card.host().use_lull();
        card.land(16);
        card.host().observe(bank, routes, SyntheticRouter::kUsed);
      }
      residence->end_pass();
    }
  }

  cpu::WorkerPool pool{1};
  testing::FakeCard card{kOnCard * kRecordBytes};
  std::optional<CardResidence> residence;
  std::vector<SyntheticRouter> routers;
};

TEST_F(BesideACard, RamTakesWhatTheCardLacksAndThenSparesTheDisk) {
  open(kAll - kOnCard / 2);
  for (const int number : numbers(0, kAll)) {
    const int bank = number / kExperts, expert = number % kExperts;
    ASSERT_TRUE(card.slot(bank, expert) != nullptr || banks[bank].store->at_hand(bank, expert)) << number;
  }
  decode(300);
  const ExpertStatistics warm = residence->statistics();
  decode(300);
  const ExpertStatistics later = residence->statistics();
  EXPECT_GT(later.promotions, warm.promotions);
  EXPECT_LT(later.disk.reads - warm.disk.reads, (later.distinct - warm.distinct).misses() / 100);
  EXPECT_EQ(later.landings, 0U) << "the card cannot pull what has no fixed address";
}

TEST_F(BesideACard, CopiesSurviveLoansAndABadSector) {
  open(kAll / 16);  // so that a slot is reused as soon as it may be
  for (int round = 0; round < 5; ++round) {
    decode(10);
    std::ranges::fill(residence->begin_pass(100, card.free_bytes() / 2), 1);
    residence->end_pass();
  }
  EXPECT_GT(residence->statistics().promotions, 100U);

  unreadable = routers[0].next(1).front().expert;
  residence->begin_pass(100, card.free_bytes());  // the card then wants experts back that only the disk has
  residence->end_pass();
  for (int pass = 0; pass < 20; ++pass) {
    residence->begin_pass(1, 256);
    EXPECT_NO_THROW(card.host().use_lull());
    EXPECT_NO_THROW(residence->end_pass());
  }
  unreadable = -1;
  decode(20);
}

class WithLittlePinned : public BesideACard, public ::testing::WithParamInterface<std::optional<int>> {};

INSTANTIATE_TEST_SUITE_P(, WithLittlePinned, ::testing::Values(std::nullopt, kAll / 2));

TEST_P(WithLittlePinned, TheCardCopiesOnlyFromPinnedMemory) {
  card.pinnable_bytes = GetParam().value_or(kAll) * kRecordBytes * 3 / 4;
  open(GetParam());
  decode(60);
  EXPECT_GT(residence->statistics().promotions, 100U);
  EXPECT_EQ(card.pageable_copies, 0);
}

// The router's coldest fifth takes about 2% of the uses. Had RAM to read again what the card drops, it would be 14%.
TEST_F(BesideACard, TheCardAndRamHoldDifferentExperts) {
  open(kAll * 45 / 100);
  decode(200);
  const ExpertStatistics warm = residence->statistics();
  decode(200);
  const ExpertStatistics later = residence->statistics();
  EXPECT_LT(later.disk.reads - warm.disk.reads, (later.distinct - warm.distinct).lookups * 5 / 100);
}

}  // namespace
}  // namespace varve
