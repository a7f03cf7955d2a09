#include "tiers/ngram_rows.h"

#include <gtest/gtest.h>

#include <numeric>

#include "base/error.h"
#include "computed_tensor.h"
#include "cpu/worker_pool.h"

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
    const std::vector<std::uint64_t> all = flash_next_hash().rows(text.first(cut), text.subspan(cut));
    ASSERT_EQ(all.size(), 16 * (text.size() - cut));
    for (std::size_t place = cut; place < text.size(); ++place) {
      const std::uint64_t* rows = &all[16 * (place - cut)];
      const std::uint64_t found[] = {rows[0], rows[7], rows[8], rows[15], std::reduce(rows, rows + 16)};
      EXPECT_TRUE(std::ranges::equal(found, kExpected[place])) << "token " << place << ", cut at " << cut;
    }
  }
}

TEST(NgramRows, ReadsRowsFromAllOverAHugeTable) {
  constexpr int kColumns = 32;
  const auto value = [](std::uint64_t element) { return static_cast<float>(element % 1'000'003); };
  cpu::WorkerPool pool(2);
  const NgramRows table(flash_next_hash(), testing::computed_tensor({kColumns, 320'001'536}, value), pool);

  for (const std::size_t count : {0, 1, 301}) {
    Tokens tokens(count);
    std::iota(tokens.begin(), tokens.end(), 5000);
    std::vector<float> values(count * table.width());
    table.read(kText, tokens, values);
    const std::vector<std::uint64_t> rows = flash_next_hash().rows(kText, tokens);
    for (std::size_t i = 0; i < values.size(); ++i) {
      ASSERT_EQ(values[i], value(rows[i / kColumns] * kColumns + i % kColumns));
    }
  }
}

TEST(NgramRows, RefusesATableThatIsTooShort) {
  cpu::WorkerPool pool(1);
  EXPECT_THROW(NgramRows(flash_next_hash(), testing::computed_tensor({32, 320'001'445}, {}), pool), Error);
}

}  // namespace
}  // namespace varve
