#pragma once

// How long work would take, from the cards' measured rates. It serves to compare plans, and promises nothing.

#include <cstdint>

#include "tiers/planner/room.h"

namespace varve {

/// The share of a token's experts that a cache misses which holds `cached_share` of them all.
double missed_uses(double cached_share);

/// A chunk costs one pass over the link of the experts that the card lacks, whatever its length.
double chunk_link_seconds(const Room& room, int rows);
double chunk_arithmetic_seconds(const Room& room, int rows);

}  // namespace varve
