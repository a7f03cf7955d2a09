#include "tiers/planner/budgets.h"

#include <cmath>

#include "base/portable.h"

namespace varve {
namespace {

/// VRAM for the graphs that the driver records, and its own growth.
constexpr Bytes kDriverBytes = 320 * kMiB;
/// If more VRAM than this is in use, it is not all our driver context, and the card's other users get room to grow.
constexpr Bytes kLoneContextBytes = 900 * kMiB;
constexpr Bytes kDesktopBytes = 384 * kMiB;

}  // namespace

Bytes capped(Bytes bytes, std::optional<double> gib) {
  return gib ? static_cast<Bytes>(std::clamp(std::ldexp(*gib, 30), 0.0, static_cast<double>(bytes))) : bytes;
}

Bytes margin_beside(Bytes bytes, Bytes margin) { return std::min(margin, ceil_div<Bytes>(bytes, 7)); }

bool has_other_users(const Card& card) { return card.total_bytes > card.free_bytes + kLoneContextBytes; }

Bytes vram_budget(const Card& card, std::optional<double> gib) {
  return less_margin(capped(card.free_bytes, gib), kDriverBytes + (has_other_users(card) && !gib ? kDesktopBytes : 0));
}

double vram_limit_for(Bytes bytes) {
  return std::ldexp(static_cast<double>(bytes + margin_beside(bytes, kDriverBytes)), -30);
}

Bytes ram_budget(const Machine& machine, const PlanOptions& options) {
  return less_margin(capped(machine.available_ram_bytes, options.ram_gib), kProcessBytes);
}

}  // namespace varve
