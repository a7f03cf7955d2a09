#pragma once

#include <algorithm>
#include <array>

#include "model/config.h"
#include "model/input.h"

namespace varve {

/// How far a sequence has come: the part of its state that the host keeps.
struct Cursor {
  int length = 0;
  int next_position = 0;                            // rotary; images make it lag behind the length
  std::array<TokenId, kLongestNgram - 1> recent{};  // the last tokens, oldest first, for the n-gram hash

  void advance(TokenId token, const Position& position) {
    ++length;
    next_position = std::max(next_position, std::ranges::max(position) + 1);
    std::shift_left(recent.begin(), recent.end(), 1);
    recent.back() = token;
  }
};

}  // namespace varve
