#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "base/ids.h"
#include "format/picture.h"

namespace varve {

/// An image among a prompt's tokens. The prompt has the model's padding token for each of its rows * columns.
struct PromptImage {
  int first = 0;  // the index of its first token
  int rows = 0;
  int columns = 0;
  /// Of all that decides its embeddings.
  std::array<std::uint32_t, 8> digest{};
  /// Gives the pixels of its tokens. It is called only if they are not cached, and by one thread at a time.
  std::function<Picture()> draw;

  int tokens() const { return rows * columns; }
  int end() const { return first + tokens(); }
  /// How far it moves the rotary position.
  int extent() const { return std::max(rows, columns); }
};

using PromptImages = std::span<const std::shared_ptr<const PromptImage>>;

/// Images of one size have the same tokens. For the caches to tell them apart, each token under an image gives way to a
/// piece of its digest, as a negative number.
inline Tokens with_image_keys(Tokens prompt, PromptImages images) {
  for (const auto& image : images) {
    for (int i = 0; i < image->tokens(); ++i) {
      prompt[image->first + i] = ~static_cast<TokenId>(image->digest[i % image->digest.size()] >> 1);
    }
  }
  return prompt;
}

inline bool is_image_key(TokenId token) { return token < 0; }

}  // namespace varve
