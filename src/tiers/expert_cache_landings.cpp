// A landing is an empty slot to which the card may pull a miss in the middle of a pass. What lands is kept, and the
// cache gives up a cold expert for the next landing.

#include <algorithm>
#include <array>
#include <limits>

#include "tiers/expert_cache.h"

namespace varve {
namespace {

constexpr std::size_t kLandingsPerBank = 4;
/// Landings take at most one slot in this many.
constexpr std::size_t kSlotsPerLanding = 4;

}  // namespace

void ExpertCache::pulled(int bank, int expert, const std::uint8_t* landing) {
  std::erase_if(pulls_, [&](const Pull& earlier) { return earlier.landing == landing; });
  pulls_.push_back({first_of_bank_[bank] + expert, landing});
  ++counts_.pulls;
}

void ExpertCache::keep_pulls() {
  for (const Pull& pull : pulls_) {
    Entry& entry = entries_[pull.expert];
    if (entry.slot.exists()) continue;  // a copy was on its way already
    std::vector<Slot>& landings = landings_[entry.bank];
    const auto landing = std::ranges::find(landings, pull.landing, [this](Slot slot) { return address(slot); });
    if (landing == landings.end()) continue;  // its slab has been lent since
    entry.slot = *landing;
    landings.erase(landing);
    --landing_count_;
    table_.occupy(entry.slot, pull.expert);
    ++counts_.held;
    set_slot(pull.expert, pull.landing);
  }
  pulls_.clear();
}

// Only a readable expert's slot will do: a free one may still have a background copy on its way into it.
void ExpertCache::restock_landings() {
  for (const ExpertBank& bank : banks_) {
    const int size_class = entries_[first_of_bank_[bank.index]].size_class;
    std::vector<Slot>& landings = landings_[bank.index];
    const bool wanted = link_share_ > 0 && !fits_all_;
    while (wanted && landings.size() < kLandingsPerBank && (landing_count_ + 1) * kSlotsPerLanding <= counts_.held) {
      const std::optional<Slot> slot = displace(size_class, std::numeric_limits<float>::infinity());
      if (!slot) break;
      landings.push_back(*slot);
      ++landing_count_;
    }
    if (link_share_ > 0 || !landings.empty()) offer_landings(bank.index);
  }
}

void ExpertCache::drop_landings(int slab) {
  for (const ExpertBank& bank : banks_) {
    const std::size_t dropped = std::erase_if(landings_[bank.index], [&](Slot slot) { return slot.slab == slab; });
    landing_count_ -= dropped;
    if (dropped > 0) offer_landings(bank.index);
  }
}

void ExpertCache::offer_landings(int bank) {
  std::array<std::uint8_t*, kLandingsPerBank> addresses{};
  std::ranges::transform(landings_[bank], addresses.begin(), [this](Slot slot) { return address(slot); });
  card_.offer_landings(bank, std::span(addresses).first(landings_[bank].size()), link_share_);
}

}  // namespace varve
