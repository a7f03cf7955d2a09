// The cache's rare, thorough step: it works out what an ideal cache would hold now, and sets course for that.

#include <algorithm>
#include <tuple>

#include "tiers/expert_cache.h"

namespace varve {
namespace {

/// A slab that changes class loses its experts, hot ones too, so a review moves at most one slab in this many.
constexpr int kSlabsPerMove = 32;

}  // namespace

void ExpertCache::review() {
  int slabs_left = static_cast<int>(table_.idle_slabs().size());
  for (int size_class = 0; size_class < table_.classes(); ++size_class) {
    slabs_left += static_cast<int>(table_.slabs_of(size_class).size());
  }

  std::vector<int> quotas(table_.classes());
  std::vector<int> slots_left(table_.classes());
  backlog_.clear();
  for (const ExpertId expert : best_first()) {
    if (backlog_.size() == limit_) break;
    const int size_class = entries_[expert].size_class;
    if (slots_left[size_class] == 0) {
      if (slabs_left == 0) continue;
      --slabs_left;
      ++quotas[size_class];
      slots_left[size_class] = table_.slots_per_slab(size_class);
    }
    --slots_left[size_class];
    backlog_.push_back(expert);
  }

  fits_all_ = backlog_.size() == entries_.size();
  share_slabs(quotas);
  std::erase_if(backlog_, [&](ExpertId expert) { return entries_[expert].slot.exists(); });
  std::ranges::reverse(backlog_);
}

// Experts that are held already get the margin, and win ties. Other ties are spread evenly over the layers.
std::vector<ExpertId> ExpertCache::best_first() const {
  std::vector<std::tuple<float, int, ExpertId>> keys;
  keys.reserve(entries_.size());
  for (ExpertId expert = 0; expert < std::ssize(entries_); ++expert) {
    const Entry& entry = entries_[expert];
    const float score = ranking_.score(expert);
    if (entry.slot.exists()) {
      keys.emplace_back(-score * kDisplacementMargin, -1, expert);
    } else {
      keys.emplace_back(-score, expert - first_of_bank_[entry.bank], expert);
    }
  }
  std::ranges::sort(keys);
  std::vector<ExpertId> order(keys.size());
  std::ranges::transform(keys, order.begin(), [](const auto& key) { return std::get<2>(key); });
  return order;
}

void ExpertCache::share_slabs(std::span<const int> quotas) {
  // The classes take turns in proportion to their quotas, so that a loan of neighbouring slabs hits them all alike.
  const auto filled = [&](int size_class) {
    return (static_cast<double>(table_.slabs_of(size_class).size()) + 0.5) / (quotas[size_class] + 0.5);
  };
  const auto by_filling = [&] {
    int neediest = 0;
    int fullest = 0;
    for (int size_class = 1; size_class < table_.classes(); ++size_class) {
      if (filled(size_class) < filled(neediest)) neediest = size_class;
      if (filled(size_class) > filled(fullest)) fullest = size_class;
    }
    return std::pair(neediest, fullest);
  };

  for (const int slab : table_.idle_slabs()) {
    const int neediest = by_filling().first;
    if (filled(neediest) >= 1) return;
    table_.assign(slab, neediest);
  }
  for (int moves = 0; moves <= table_.slabs() / kSlabsPerMove; ++moves) {
    const auto [neediest, fullest] = by_filling();
    if (filled(neediest) >= 1 || filled(fullest) <= 1) return;
    // Copies land in order, so one that is still on its way into the slab cannot overwrite a later one.
    const int slab = coldest_slab(fullest);
    vacate(slab);
    table_.assign(slab, neediest);
  }
}

int ExpertCache::coldest_slab(int size_class) const {
  return std::ranges::min(table_.slabs_of(size_class), {}, [&](int slab) {
    float sum = 0;
    for (const ExpertId occupant : table_.occupants(slab)) sum += occupant == kNoExpert ? 0 : ranking_.score(occupant);
    return sum;
  });
}

}  // namespace varve
