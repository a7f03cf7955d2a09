// A landing is an empty slot to which the card may pull a miss in the middle of a pass. What lands is kept, and the
// cache gives up a cold expert for the next landing.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "tiers/expert_cache.h"

namespace varve {
namespace {

/// Landings take at most one slot in this many.
constexpr std::size_t kSlotsPerLanding = 4;

/// A landing costs the cache its coldest expert, which about one pass in fifty would have used. So a bank gets the
/// link's share of as many misses as it has about that rarely: two deviations more than usual.
int landings_for(float usual_misses, float link_share) {
  const float many = usual_misses + 2 * std::sqrt(usual_misses) + 1;
  return std::clamp(static_cast<int>(many * link_share), 1, kMostLandings);
}

}  // namespace

void ExpertCache::pulled(int bank, int expert, const std::uint8_t* landing) {
  std::vector<Landing>& landings = banks_[bank].landings;
  const auto used = std::ranges::find(landings, landing, &Landing::address);
  if (used != landings.end()) used->pulled = banks_[bank].first + expert;
  banks_[bank].used = true;
  ++counts_.pulls;
}

void ExpertCache::keep_pulls(Bank& bank) {
  for (Landing& landing : bank.landings) {
    const ExpertId expert = std::exchange(landing.pulled, kNoExpert);
    if (expert == kNoExpert || states_[expert] != State::kAbsent) continue;  // a copy may be on its way already
    admit(expert, std::exchange(landing.slot, {}), State::kReadable);
    set_slot(expert, landing.address);
  }
  counts_.landings -= std::erase_if(bank.landings, [](const Landing& landing) { return !landing.slot.exists(); });
}

void ExpertCache::restock_landings(int bank) {
  std::vector<Landing>& landings = banks_[bank].landings;
  const int size_class = banks_[bank].size_class;
  const int wanted = link_share_of(bank) > 0 && !fits_all_ ? landings_for(banks_[bank].usual_misses, link_share_) : 0;
  while (std::ssize(landings) < wanted && (counts_.landings + 1) * kSlotsPerLanding <= counts_.cached) {
    // A pull does not queue behind copies, so no copy may still be on its way into a free slot.
    const std::optional<Slot> slot = has_room(size_class) && last_abandoned_copy_ <= landed_
                                         ? table_.take_free_slot(size_class)
                                         : displace(size_class, std::numeric_limits<float>::infinity());
    if (!slot) break;
    landings.push_back({*slot, address(*slot)});
    ++counts_.landings;
  }
  offer_landings(bank);
}

void ExpertCache::drop_landings(int slab) {
  for (int bank = 0; bank < std::ssize(banks_); ++bank) {
    const std::size_t dropped =
        std::erase_if(banks_[bank].landings, [&](const Landing& landing) { return landing.slot.slab == slab; });
    counts_.landings -= dropped;
    if (dropped > 0) offer_landings(bank);
  }
}

void ExpertCache::offer_landings(int bank) {
  const std::vector<Landing>& landings = banks_[bank].landings;
  std::array<std::uint8_t*, kMostLandings> addresses{};
  std::ranges::transform(landings, addresses.begin(), &Landing::address);
  card_.offer_landings(bank, std::span(addresses).first(landings.size()), {link_share_, link_backlog(bank)});
}

/// A copy is about as large as an expert of this bank.
float ExpertCache::link_backlog(int bank) const {
  const double copied_in_gap = std::min(1.0, gap_bytes_ / static_cast<double>(sources_[bank].shape.record_bytes()));
  return static_cast<float>(gaps_with_copy_ * (1 - copied_in_gap));
}

}  // namespace varve
