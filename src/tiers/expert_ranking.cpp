#include "tiers/expert_ranking.h"

#include <algorithm>

#include "ops/device.h"

namespace varve {
namespace {

constexpr int kNarrowPassTicks = 2;

// A reply goes on from the end of its prompt, so a wide pass counts as its last rows, after an even sample of the rest.
// That bounds its cost, and its weight beside the tokens that are decoded next.
constexpr int kLastRows = 256;
constexpr int kSampledRows = 256;
constexpr float kPromptRowWeight = 0.5F;

int counted_rows(int rows) { return std::min(rows, kLastRows + kSampledRows); }

}  // namespace

void ExpertRanking::begin_pass(int rows) {
  narrow_ = rows <= kNarrowRows;
  if (!narrow_) now_ += counted_rows(rows);
}

void ExpertRanking::observe(ExpertId first, std::span<const Route> routes, int used) {
  // Time passes with the first layer's routes, and not with the draft steps and rewinds in between.
  if (narrow_ && first == 0) now_ += kNarrowPassTicks;
  if (narrow_) return count(first, routes, now_, 1);
  const int rows = static_cast<int>(routes.size()) / used;
  const int counted = counted_rows(rows);
  for (int i = 0; i < counted; ++i) {
    const int from_end = counted - 1 - i;
    const auto row = static_cast<std::size_t>(
        from_end < kLastRows ? rows - 1 - from_end : std::int64_t{i} * (rows - kLastRows) / (counted - kLastRows));
    count(first, routes.subspan(row * used, used), now_ - from_end, kPromptRowWeight);
  }
}

void ExpertRanking::count(ExpertId first, std::span<const Route> routes, Tick when, float weight) {
  for (const Route& route : routes) {
    Uses& uses = uses_[first + route.expert];
    uses = {uses.count * decay(static_cast<float>(when - uses.last)) + weight, when};
  }
}

}  // namespace varve
