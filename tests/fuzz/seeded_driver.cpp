// Runs a fuzz target as a property test: on its seeds, and on the same changes to them every time.

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "fuzz/fuzz_target.h"

namespace varve::testing {
namespace {

constexpr int kInputs = 2000;
constexpr std::size_t kMostChanges = 4;

class Mutator {
 public:
  std::string next() {
    std::string input = any_seed();
    for (std::size_t changes = 1 + below(kMostChanges); changes > 0 && !input.empty(); --changes) change(input);
    return input;
  }

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }
  const std::string& any_seed() { return seeds_[below(seeds_.size())]; }

  void change(std::string& input) {
    const std::size_t at = below(input.size()), length = 1 + below(std::size_t{1} << below(7));
    const std::string& donor = any_seed();
    const std::string piece = donor.substr(below(donor.size() + 1), length);
    switch (below(6)) {
      case 0:
        input[at] = static_cast<char>(random_());
        break;
      case 1:
        input[at] = static_cast<char>(input[at] ^ (1 << below(8)));
        break;
      case 2:
        std::fill_n(&input[at], std::min(length, input.size() - at), below(2) == 0 ? '\0' : '\xff');
        break;
      case 3:
        input.erase(at, length);
        break;
      case 4:
        input.insert(at, piece);
        break;
      default:
        input.replace(at, piece.size(), piece);
    }
  }

  std::vector<std::string> seeds_ = fuzz_seeds();
  std::mt19937_64 random_{1};
};

TEST(Properties, HoldForTheSeedsAndForChangesToThem) {
  const std::vector<std::string> seeds = fuzz_seeds();
  ASSERT_FALSE(seeds.empty());
  for (const std::string& seed : seeds) ASSERT_NO_THROW(fuzz_one(seed));
  Mutator mutator;
  for (int number = 0; number < kInputs; ++number) {
    const std::string input = mutator.next();
    ASSERT_NO_THROW(fuzz_one(input)) << ::testing::PrintToString(input);
  }
}

}  // namespace
}  // namespace varve::testing
