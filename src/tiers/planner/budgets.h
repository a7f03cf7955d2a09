#pragma once

// How much of a machine's memory Varve may take.

#include <algorithm>
#include <cstdint>
#include <optional>

#include "tiers/machine.h"
#include "tiers/plan_options.h"

namespace varve {

using Bytes = std::uint64_t;

inline constexpr Bytes kMiB = Bytes{1} << 20;
/// RAM for the tokenizer, requests, logits, the card's driver and the file cache.
inline constexpr Bytes kProcessBytes = 1024 * kMiB;

/// Never below 0.
constexpr Bytes left_of(Bytes bytes, Bytes taken) { return bytes - std::min(bytes, taken); }
/// What a limit in GiB leaves of `bytes`.
Bytes capped(Bytes bytes, std::optional<double> gib);
/// A margin shrinks with a very small budget, which only a very small model can use.
constexpr Bytes less_margin(Bytes bytes, Bytes margin) { return bytes - std::min(margin, bytes / 8); }
/// The margin of a budget that leaves `bytes`.
Bytes margin_beside(Bytes bytes, Bytes margin);

bool has_other_users(const Card& card);
/// With a limit, the user has already thought of the card's other users.
Bytes vram_budget(const Card& card, std::optional<double> gib);
/// The limit in GiB whose budget is `bytes`.
double vram_limit_for(Bytes bytes);
Bytes ram_budget(const Machine& machine, const PlanOptions& options);

}  // namespace varve
