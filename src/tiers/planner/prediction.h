#pragma once

// How long work would take, from the cards' measured rates. It serves to compare plans, and promises nothing.

#include <span>

#include "tiers/planner/room.h"

namespace varve {

inline constexpr int kShortPromptTokens = 4096;
inline constexpr int kLongPromptTokens = 32768;

/// The share of a token's experts that a cache misses which holds `cached_share` of them all.
double missed_uses(double cached_share);

/// A chunk costs one pass over the link of the experts that the card lacks, whatever its length.
double chunk_link_seconds(const Room& room, int rows);
double chunk_arithmetic_seconds(const Room& room, int rows);

// For both, the rooms are cards, and nothing has been taken of their spare memory but a few states.

/// With the chunks following each other through the cards.
double prompt_seconds(std::span<const Room> rooms, int tokens, int chunk_rows);
/// Of a pass that decodes a token and checks a few drafts. The cards take turns.
double window_seconds(std::span<const Room> rooms, const Machine& machine);

}  // namespace varve
