#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace varve {

/// Cuts a stream of text before the first stop string to be completed (the longest, if several end together). The
/// result does not depend on how the stream is divided, and each byte costs one step per stop string.
class StopStrings {
 public:
  /// Empty strings are ignored.
  explicit StopStrings(const std::vector<std::string>& strings);

  /// The text that is now known to come before any stop string.
  std::string push(std::string_view text);

  /// The text that was held back as the possible start of one.
  std::string finish();

  const std::optional<std::string>& matched() const { return matched_; }

 private:
  /// A Knuth-Morris-Pratt search for one string.
  struct Search {
    explicit Search(std::string string);
    std::size_t after(std::size_t length, char next) const;

    std::string text;
    std::vector<std::size_t> fallback;
    std::size_t seen = 0;
  };

  std::vector<Search> searches_;
  std::string held_;
  std::optional<std::string> matched_;
};

}  // namespace varve
