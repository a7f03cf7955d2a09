#include "tiers/planner/prediction.h"

#include <algorithm>
#include <cmath>

namespace varve {
namespace {

double ratio(Bytes amount, Bytes whole) { return static_cast<double>(amount) / static_cast<double>(whole); }

}  // namespace

double missed_uses(double cached_share) {
  constexpr double kDecay = 7;  // fits the stand-in's 9% at 24 GiB and 31% at 12 GiB
  return cached_share < 1 ? std::exp(-kDecay * std::max(cached_share, 0.0)) : 0;
}

double chunk_link_seconds(const Room& room, int rows) {
  const Bytes cached = left_of(room.spare, room.workspace_bytes(rows));
  constexpr Bytes kUsualDiskRate = 3'000'000'000;
  return std::max(ratio(left_of(room.layers.expert_bytes, cached), room.card->link_bytes),
                  ratio(left_of(room.beyond_ram, cached), kUsualDiskRate));
}

double chunk_arithmetic_seconds(const Room& room, int rows) {
  // A weight takes two operations and about 6.4 bits. Whole prompts reach a quarter of the matrix units' rate.
  constexpr double kOperationsPerByte = 2.5, kReached = 0.25;
  return kOperationsPerByte / kReached * rows * ratio(room.layers.token_bytes(), room.card->matrix_operations);
}

}  // namespace varve
