#include "tiers/ngram_rows.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <numeric>
#include <random>
#include <set>
#include <thread>

#include "base/error.h"
#include "computed_tensor.h"
#include "cpu/worker_pool.h"
#include "tiers/row_cache.h"

namespace varve {
namespace {

NgramHash flash_next_hash() {
  NgramHash hash{.multipliers = {23703573157769, 20109073645365, 8052911324071}, .reset_token = 248044};
  std::uint64_t offset = 0;
  for (const std::uint64_t above : {3, 23, 33, 47, 59, 63, 69, 77, 81, 93, 107, 147, 153, 159, 161, 171}) {
    hash.heads.push_back({offset, 20'000'000 + above});
    offset += hash.heads.back().size;
  }
  return hash;
}

const Tokens kText{248045, 760, 6511, 248044, 314, 0, 248319};

/// [tokens, 16].
std::vector<std::uint64_t> rows_of(std::span<const TokenId> before, std::span<const TokenId> tokens) {
  const NgramHash hash = flash_next_hash();
  const std::vector<std::uint64_t> hashes = hash.hashes(before, tokens);
  std::vector<std::uint64_t> rows(16 * tokens.size());
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = hash.row(hashes[i / 8], static_cast<int>(i % 16));
  return rows;
}

// For each token of kText: rows 0, 7, 8 and 15, and the sum of all 16. Computed independently.
constexpr std::uint64_t kExpected[][5] = {
    {13981229, 146384625, 173637879, 312970430, 2568549237}, {618539, 148450049, 179127833, 315660136, 2544343472},
    {17430990, 141356716, 165324797, 313248364, 2577271642}, {9776276, 147106444, 160049193, 302685256, 2541823916},
    {8260854, 143955837, 178749106, 310651623, 2611656487},  {17507386, 154879427, 176603260, 313964791, 2578793168},
    {17035305, 148091832, 171715270, 316929885, 2574490363},
};

TEST(NgramHash, GivesTheKnownRowsWhereverTheTextIsCut) {
  const std::span text(kText);
  for (std::size_t cut = 0; cut < text.size(); ++cut) {
    const std::vector<std::uint64_t> all = rows_of(text.first(cut), text.subspan(cut));
    ASSERT_EQ(all.size(), 16 * (text.size() - cut));
    for (std::size_t place = cut; place < text.size(); ++place) {
      const std::uint64_t* rows = &all[16 * (place - cut)];
      const std::uint64_t found[] = {rows[0], rows[7], rows[8], rows[15], std::reduce(rows, rows + 16)};
      EXPECT_TRUE(std::ranges::equal(found, kExpected[place])) << "token " << place << ", cut at " << cut;
    }
  }
}

constexpr int kColumns = 32;
constexpr std::size_t kTokenBytes = sizeof(float) * 16 * kColumns;

float value_at(std::uint64_t element) { return static_cast<float>(element % 1'000'003); }

Tokens counting(std::size_t count, TokenId first = 5000) {
  Tokens tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

/// A table of the real size, which calls `on_read` for each row that is read from it.
class Table {
 public:
  explicit Table(
      std::size_t cached_tokens, std::function<void()> on_read = [] {})
      : on_read_(std::move(on_read)),
        rows_(flash_next_hash(),
              testing::computed_tensor({kColumns, 320'001'536},
                                       [this](std::uint64_t element) {
                                         if (element % kColumns == 0) {
                                           on_read_();
                                           ++reads_;
                                         }
                                         return value_at(element);
                                       }),
              pool_, cached_tokens * kTokenBytes) {}

  NgramRows* operator->() { return &rows_; }
  int reads() const { return reads_; }

  void expect_rows(std::span<const TokenId> tokens) {
    std::vector<float> values(tokens.size() * rows_.width());
    rows_.read(kText, tokens, values);
    const std::vector<std::uint64_t> rows = rows_of(kText, tokens);
    for (std::size_t i = 0; i < values.size(); ++i) {
      ASSERT_EQ(values[i], value_at(rows[i / kColumns] * kColumns + i % kColumns)) << "value " << i;
    }
  }

 private:
  std::function<void()> on_read_;
  std::atomic<int> reads_ = 0;
  cpu::WorkerPool pool_{2};
  NgramRows rows_;
};

/// False after a minute.
bool eventually(const std::function<bool()>& holds) {
  for (int i = 0; i < 60'000 && !holds(); ++i) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return holds();
}

TEST(NgramRows, ReadsRowsFromAllOverAHugeTableThroughACacheOfAnySize) {
  for (const std::size_t cached_tokens : {0, 7, 1000}) {
    Table table(cached_tokens);
    for (const std::size_t count : {0, 1, 301, 2}) table.expect_rows(counting(count));
  }
}

TEST(NgramRows, TellsAPairFromATripleOfTheSameHash) { Table(100).expect_rows(Tokens{0, 5, 6}); }

TEST(NgramRows, ReadsEachRowOnceWhileItIsCached) {
  Table table(10);
  const Tokens text{1, 2, 3, 1, 2, 3, 1, 2, 3};  // four pairs and five triples, with what precedes it
  table->read_ahead(kText, text);
  table.expect_rows(text);
  table->fetch(kText, text);
  table.expect_rows(text);
  EXPECT_EQ(table.reads(), 8 * (4 + 5));

  table.expect_rows(counting(10));
  table.expect_rows(text);
  EXPECT_EQ(table.reads(), 2 * 8 * (4 + 5) + 10 * 16);
}

TEST(NgramRows, ReadsAheadWithoutBeingWaitedFor) {
  Table table(3000);
  table->read_ahead(kText, counting(1000));
  ASSERT_TRUE(eventually([&] { return table.reads() == 16'000; }));
  table.expect_rows(counting(1000));
  EXPECT_EQ(table.reads(), 16'000);
}

TEST(RecentKeys, ForgetsWhatAListInOrderOfUseWould) {
  for (const std::size_t slots : {1, 2, 37}) {
    RecentKeys keys(slots);
    std::vector<RecentKeys::Key> oldest_first;
    std::minstd_rand random(1);
    for (int use = 0; use < 5000; ++use) {
      const RecentKeys::Key key{random() % (2 * slots) * 25, static_cast<int>(random() % 2)};  // many share a bucket
      const std::optional<RecentKeys::Slot> found = keys.find(key);
      ASSERT_EQ(found.has_value(), std::erase(oldest_first, key) == 1);
      if (!found && oldest_first.size() == slots) {
        ASSERT_EQ(keys.key_of(keys.oldest()), oldest_first.front());
        oldest_first.erase(oldest_first.begin());
      }
      const RecentKeys::Slot slot = found.value_or(keys.oldest());
      if (!found) keys.replace_oldest(key);
      ASSERT_EQ(keys.key_of(slot), key);
      oldest_first.push_back(key);
    }
  }
}

TEST(RowCache, KeepsManyReadsInFlightOnASlowDisk) {
  std::set<std::pair<std::uint64_t, int>> in_flight;
  std::size_t most_in_flight = 0;
  std::atomic<int> reads = 0;
  const auto read = [&](RowCache::Key key, int row, std::span<std::uint8_t> /*to*/) {
    most_in_flight = std::max(most_in_flight, in_flight.size());
    if (in_flight.erase({key.hash, row}) == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    ++reads;
  };
  RowCache cache({.row_bytes = 4, .group_rows = 8, .groups = 100}, 1,
                 {read, [&](RowCache::Key key, int row) { in_flight.emplace(key.hash, row); }});
  std::vector<RowCache::Slot> slots(100);
  for (std::size_t i = 0; i < slots.size(); ++i) slots[i] = cache.slot_for({i, 0});
  cache.read_ahead(slots);
  ASSERT_TRUE(eventually([&] { return reads == 800; }));
  EXPECT_GE(most_in_flight, 100U);
  EXPECT_TRUE(in_flight.empty()) << "all that was announced has been read";
}

TEST(NgramRows, GivesTheRightRowsWhateverWasReadAheadOrEvictedMeanwhile) {
  Table table(60);
  std::minstd_rand random(3);
  const auto some_text = [&] { return counting(random() % 40, static_cast<TokenId>(random() % 100)); };
  for (int round = 0; round < 200; ++round) {
    for (auto left = random() % 5; left > 0; --left) table->read_ahead(kText, some_text());
    if (random() % 4 == 0) table->cancel_reading_ahead();
    table.expect_rows(some_text());
  }
  table->read_ahead(kText, counting(20));  // and it ends with readers at work
}

TEST(NgramRows, ReportsAFaultWhenTheRowIsNeededAndThenTriesAgain) {
  std::atomic<bool> broken = true;
  Table table(100, [&] {
    if (broken) fail("the disk is gone");
  });
  table->read_ahead(kText, counting(20));
  table->fetch(kText, counting(2));
  EXPECT_THROW(table.expect_rows(counting(20)), Error);
  broken = false;
  table.expect_rows(counting(20));
}

TEST(NgramRows, RefusesATableThatIsTooShort) {
  cpu::WorkerPool pool(1);
  EXPECT_THROW(NgramRows(flash_next_hash(), testing::computed_tensor({32, 320'001'445}, {}), pool), Error);
}

}  // namespace
}  // namespace varve
