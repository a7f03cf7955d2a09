#include "app/headroom.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/log.h"

namespace varve {
namespace {

double gib_of(std::uint64_t bytes) { return std::ldexp(static_cast<double>(bytes), -30); }

template <class T>
T for_seat(const std::vector<T>& values, std::size_t seat, T otherwise) {
  return values.empty() ? otherwise : values[std::min(seat, values.size() - 1)];
}

/// Those that are named, or else those that the planner would take. Several are then named, as each needs its own
/// limit.
std::vector<int> cards_to_take(LoadOptions& options, const Machine& machine, const ModelFile& file) {
  std::vector<int> cards = options.device.cards;
  if (options.device.kind != DeviceChoice::Kind::kAuto || machine.cards.empty()) return cards;
  if (machine.cards.size() == 1) return {0};
  for (const StagePlan& stage : plan_model(file, machine, options).stages) {
    if (stage.card) cards.push_back(*stage.card);
  }
  if (!cards.empty()) options.device = {DeviceChoice::Kind::kGpu, cards};
  return cards;
}

void leave_vram(const Headroom& headroom, LoadOptions& options, const Machine& machine, const ModelFile& file) {
  const std::vector<int> cards = cards_to_take(options, machine, file);
  std::vector<double> limits;
  for (const int card : cards) {
    if (card >= std::ssize(machine.cards) || !machine.cards[card].fault.empty()) return;  // the planner says why
    const std::uint64_t free = machine.cards[card].free_bytes;
    const int reserve_mib = for_seat(headroom.vram_reserve_mib, limits.size(), 0);
    const double left = gib_of(free) - reserve_mib / 1024.0;
    if (gib_of(free) * 1024 < headroom.min_free_vram_mib.value_or(0)) {
      fail("gpu:{} has {} free, less than --min-free-vram-mib {}", card, byte_count(free), *headroom.min_free_vram_mib);
    }
    if (left <= 0) fail("gpu:{} has {} free, less than --vram-reserve-mib {}", card, byte_count(free), reserve_mib);
    limits.push_back(std::min(left, for_seat(options.vram_gib, limits.size(), left)));
  }
  const bool reserves = std::ranges::any_of(headroom.vram_reserve_mib, [](int mib) { return mib > 0; });
  if (reserves && !limits.empty()) options.vram_gib = std::move(limits);
}

}  // namespace

LoadOptions leaving(const Headroom& headroom, LoadOptions options, const Machine& machine, const ModelFile& file) {
  if (headroom.ram_reserve_gib) {
    const double left = gib_of(machine.available_ram_bytes) - *headroom.ram_reserve_gib;
    if (left <= 0) {
      fail("{} of RAM is available, less than --ram-reserve-gib {}", byte_count(machine.available_ram_bytes),
           *headroom.ram_reserve_gib);
    }
    options.ram_gib = std::min(left, options.ram_gib.value_or(left));
  }
  if (headroom.concerns_cards()) leave_vram(headroom, options, machine, file);
  return options;
}

}  // namespace varve
