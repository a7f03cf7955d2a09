#pragma once

#include <array>
#include <span>
#include <vector>

#include "base/ids.h"

namespace varve {

/// Finds an earlier place where a text ended as it does now, in constant time for each token. What came next there is
/// a good guess whenever the model is copying.
///
/// It keeps no tokens: every call is given the same text, which only grows.
class PromptLookup {
 public:
  /// Longer matches count as this long.
  static constexpr int kLongestMatch = 32;

  explicit PromptLookup(std::span<const TokenId> text);

  /// The tokens that it has seen.
  int length() const { return length_; }
  /// Sees one more token of `text`.
  void advance(std::span<const TokenId> text);

  /// How many of the last tokens stand at the earlier place too; 0 if there is none.
  int match_length() const { return match_length_; }
  /// What followed there, up to any image. A guess that reaches the end of the text goes on repeating itself.
  Tokens guess(std::span<const TokenId> text, int count) const;

 private:
  /// A short key finds a match early; a long one finds the right match among many.
  static constexpr std::array kKeyTokens = {8, 3};

  /// The entry for the `key`th key of the tokens seen.
  int& last_end(std::size_t key, std::span<const TokenId> text);

  /// Hash tables of where each key was last seen to end. A collision only loses a match.
  std::array<std::vector<int>, kKeyTokens.size()> ends_;
  int length_ = 0;
  int match_end_ = 0;
  int match_length_ = 0;
};

}  // namespace varve
