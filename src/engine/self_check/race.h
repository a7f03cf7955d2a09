#pragma once

#include <functional>
#include <string>

#include "engine/self_check/self_check.h"

namespace varve::self_check {

/// Tries a card in one way or another. Both may throw Error.
struct Judge {
  /// Empty if it computes rightly.
  std::function<std::string(const gpu::Handicap&)> fault;
  /// For a layer of decoding.
  std::function<double(const gpu::Handicap&)> seconds;
};

Judge judge_for(const Opener& open);

/// Times a card that passed the self-check with and without each timed ability that it has. One is given up only if
/// the card is right without it, and clearly faster twice running.
void race_abilities(const gpu::CardInfo& card, const Judge& judge, Outcome& outcome);

}  // namespace varve::self_check
