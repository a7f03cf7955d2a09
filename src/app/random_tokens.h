#pragma once

#include <random>

#include "base/ids.h"

namespace varve {

/// The same for the same arguments, on any machine.
inline Tokens random_tokens(int count, int vocabulary, unsigned seed) {
  std::mt19937 random(seed);
  Tokens tokens(count);
  for (TokenId& token : tokens) token = static_cast<TokenId>(random() % vocabulary);
  return tokens;
}

}  // namespace varve
