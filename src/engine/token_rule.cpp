#include "engine/token_rule.h"

#include <algorithm>

#include "ops/sample.h"

namespace varve {

void TokenMask::forbid(TokenId token) { words()[token / kMaskWordBits] &= ~(1U << token % kMaskWordBits); }

void TokenMask::force(TokenId token) {
  const bool allowed = allows(token);
  words_.assign(mask_words(vocabulary_), 0);
  if (allowed) words_[token / kMaskWordBits] = 1U << token % kMaskWordBits;
}

void TokenMask::intersect(std::span<const std::uint32_t> bits) {
  const std::span<std::uint32_t> own = words();
  const std::size_t common = std::min(own.size(), bits.size());
  for (std::size_t i = 0; i < common; ++i) own[i] &= bits[i];
  std::ranges::fill(own.subspan(common), 0);
}

bool TokenMask::allows(TokenId token) const { return SampleRow{.allowed = bits()}.allows(token); }

std::span<std::uint32_t> TokenMask::words() {
  words_.resize(mask_words(vocabulary_), ~0U);
  return words_;
}

}  // namespace varve
