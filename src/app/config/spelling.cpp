#include "app/config/spelling.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "text/utf8.h"

namespace varve::config {
namespace {

constexpr std::size_t kLongestWord = 100;

std::string letters_of(std::string_view word) {
  std::string letters = to_lower(word.substr(0, kLongestWord));
  std::erase_if(letters, [](char letter) { return letter == '-' || letter == '_' || letter == ' '; });
  return letters;
}

/// Levenshtein's.
std::size_t edits_between(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), std::size_t{0});
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string likely_meant(std::string_view word, std::span<const std::string> known) {
  const std::string typed = letters_of(word);
  std::string best;
  std::size_t fewest = SIZE_MAX;
  for (const std::string& candidate : known) {
    const std::string letters = letters_of(candidate);
    const auto [shorter, longer] = std::ranges::minmax(typed, letters, {}, &std::string::size);
    const std::size_t edits = edits_between(typed, letters);
    const bool is_part = shorter.size() >= 4 && longer.find(shorter) != std::string::npos;
    const bool is_near = edits <= 1 + longer.size() / 6 || std::ranges::is_permutation(typed, letters);
    if ((is_near || is_part) && edits < fewest) {
      best = candidate;
      fewest = edits;
    }
  }
  return best;
}

}  // namespace varve::config
