#include "engine/idle_sequences.h"

#include <algorithm>
#include <utility>

namespace varve {
namespace {

Reuse reuse_of(const IdleSequence& sequence, std::span<const TokenId> prompt) {
  const std::span reusable = prompt.first(prompt.size() - 1);
  const auto shared = std::ranges::mismatch(reusable, sequence.tokens).in1 - reusable.begin();
  if (sequence.end.length <= shared) return {sequence.end, sequence.checkpoint};
  if (sequence.checkpoint.length <= shared) return {sequence.checkpoint, sequence.checkpoint};
  return {};
}

}  // namespace

Reuse IdleSequences::take(std::span<const TokenId> prompt) {
  Reuse best;
  auto source = entries_.end();
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    Reuse reuse = reuse_of(entry->sequence, prompt);
    if (reuse.from.length <= best.from.length) continue;
    best = std::move(reuse);
    source = entry;
  }
  if (source != entries_.end()) entries_.erase(source);
  return best;
}

void IdleSequences::keep(IdleSequence sequence) {
  if (sequence.end.length == 0) return;
  if (entries_.size() == capacity_) evict();
  const std::int64_t worth = last_evicted_worth_ + sequence.end.length;
  entries_.push_back({std::move(sequence), worth});
}

bool IdleSequences::evict() {
  if (entries_.empty()) return false;
  const auto least = std::ranges::min_element(entries_, {}, &Entry::worth);
  last_evicted_worth_ = least->worth;
  entries_.erase(least);
  return true;
}

}  // namespace varve
