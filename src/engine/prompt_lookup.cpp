#include "engine/prompt_lookup.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "engine/prompt_image.h"

namespace varve {
namespace {

constexpr std::size_t kRoomForReply = 1 << 14;

std::size_t hash_of(std::span<const TokenId> key) {
  std::uint64_t hash = 0;
  for (const TokenId token : key) hash = (hash + token + 1) * 0x9e3779b97f4a7c15;
  return hash >> 32;
}

/// How many tokens before `earlier` equal those before `later`.
int common_ending(std::span<const TokenId> text, int earlier, int later) {
  const int most = std::min(earlier, PromptLookup::kLongestMatch);
  int length = 0;
  while (length < most && text[earlier - 1 - length] == text[later - 1 - length]) ++length;
  return length;
}

}  // namespace

PromptLookup::PromptLookup(std::span<const TokenId> text) {
  for (std::vector<int>& table : ends_) table.resize(std::bit_ceil(2 * (text.size() + kRoomForReply)));
  // Only the end can be part of the match. Noting the rest without a look at what it replaces never waits for memory.
  while (length_ + kLongestMatch < std::ssize(text)) {
    ++length_;
    for (std::size_t key = 0; key < kKeyTokens.size(); ++key) {
      if (length_ >= kKeyTokens[key]) last_end(key, text) = length_;
    }
  }
  while (length_ < std::ssize(text)) advance(text);
}

int& PromptLookup::last_end(std::size_t key, std::span<const TokenId> text) {
  std::vector<int>& table = ends_[key];
  return table[hash_of(text.subspan(length_ - kKeyTokens[key], kKeyTokens[key])) & (table.size() - 1)];
}

void PromptLookup::advance(std::span<const TokenId> text) {
  const bool holds = match_length_ > 0 && text[match_end_] == text[length_];
  match_length_ = holds ? std::min(match_length_ + 1, kLongestMatch) : 0;
  ++match_end_;
  ++length_;

  for (std::size_t i = 0; i < kKeyTokens.size(); ++i) {
    const int key_tokens = kKeyTokens[i];
    if (length_ < key_tokens) continue;
    const int earlier = std::exchange(last_end(i, text), length_);
    if (match_length_ == kLongestMatch) continue;
    const int length = common_ending(text, earlier, length_);
    if (length >= key_tokens && length > match_length_) {
      match_end_ = earlier;
      match_length_ = length;
    }
  }
}

Tokens PromptLookup::guess(std::span<const TokenId> text, int count) const {
  Tokens guesses;
  if (match_length_ == 0) return guesses;
  const int period = length_ - match_end_;
  for (int i = 0; i < count && !is_image_key(text[match_end_ + i % period]); ++i) {
    guesses.push_back(text[match_end_ + i % period]);
  }
  return guesses;
}

}  // namespace varve
