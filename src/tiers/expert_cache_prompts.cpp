// A prompt brings most of the experts that the card lacks over the link anyway. Keeping those that its reply is likely
// to use costs only a copy within the card.

#include <algorithm>
#include <functional>

#include "tiers/expert_cache.h"

namespace varve {

std::vector<int> ExpertCache::likeliest(int bank) const {
  std::vector<float> scores(sources_[bank].experts);
  std::vector<int> experts;
  for (int expert = 0; expert < sources_[bank].experts; ++expert) {
    if (states_[banks_[bank].first + expert] >= State::kReadable) continue;
    scores[expert] = ranking_.score(banks_[bank].first + expert);
    experts.push_back(expert);
  }
  std::ranges::sort(experts, std::greater(), [&](int expert) { return scores[expert]; });
  return experts;
}

// They replace others of their own bank, which the pass has just finished with and has ranked by the same rows.
std::vector<Placement> ExpertCache::keep_streamed(int bank, std::span<const int> experts) {
  const ExpertId first = banks_[bank].first;
  std::vector<Candidate> passing;
  for (const int expert : experts) {
    if (states_[first + expert] == State::kAbsent) passing.push_back({first + expert, ranking_.score(first + expert)});
  }
  std::vector<Candidate> held;
  for (ExpertId expert = first; expert < first + sources_[bank].experts; ++expert) {
    if (states_[expert] == State::kReadable) held.push_back({expert, ranking_.score(expert)});
  }
  std::ranges::sort(passing, std::greater(), &Candidate::score);
  std::ranges::sort(held, std::less(), &Candidate::score);

  std::vector<Placement> placements;
  for (std::size_t i = 0; i < std::min(passing.size(), held.size()); ++i) {
    if (passing[i].score <= held[i].score * kDisplacementMargin) break;
    const Slot slot = entries_[held[i].expert].slot;
    evict(held[i].expert, slot);
    admit(passing[i].expert, slot, State::kReadable);
    placements.push_back({passing[i].expert - first, address(slot)});
  }
  return placements;
}

}  // namespace varve
