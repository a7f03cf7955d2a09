#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "text/vocabulary.h"

namespace varve {

/// Finds a vocabulary's added tokens in text.
class MarkerTrie {
 public:
  struct Match {
    std::optional<TokenId> token;  ///< The longest marker that the text starts with,
    std::size_t size = 0;          ///< and its size in bytes.
    std::size_t followed = 0;      ///< How many bytes of the text some marker starts with.
  };

  explicit MarkerTrie(const Vocabulary& vocabulary);

  Match match(std::string_view text) const;
  /// How many bytes come before the first with which some marker starts.
  std::size_t skip(std::string_view text) const;
  /// Whether any has a space or a newline in it.
  bool hold_whitespace() const { return hold_whitespace_; }

 private:
  struct Node {
    std::map<char, std::size_t> children;
    std::optional<TokenId> token;
  };

  std::vector<Node> nodes_;
  std::array<bool, 256> starts_one_{};
  bool hold_whitespace_ = false;
};

}  // namespace varve
