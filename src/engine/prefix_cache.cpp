#include "engine/prefix_cache.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace varve {

PrefixCache::PrefixCache(Executor& executor)
    : executor_(executor), limits_(executor.limits()), tree_(limits_.state_tokens) {
  if (const DiskPlace place = executor.disk_place(); place.budget_bytes > 0) disk_.emplace(executor, place);
}

bool PrefixCache::awaits_disk(std::span<const TokenId> prompt) {
  if (!disk_) return false;
  const std::span<const TokenId> text = prompt.first(prompt.size() - 1);
  const std::span<const TokenId> saved = text.first(disk_->find(text, tree_.find(text).length));
  if (saved.empty() || std::ranges::equal(saved, without_room_)) return false;
  if (!disk_->loading()) disk_->begin_loading(saved);
  return true;
}

PrefixCache::Opened PrefixCache::open(std::span<const TokenId> prompt) {
  without_room_.clear();
  Reuse reuse = tree_.find(prompt.first(prompt.size() - 1));
  reuse.from_disk = reuse.snapshot && reuse.snapshot == just_loaded_.lock();
  if (reuse.from_disk) just_loaded_.reset();
  while (reuse.snapshot && executor_.crowds(*reuse.snapshot) && make_room()) {
  }
  while (true) {
    try {
      return {executor_.open(reuse.snapshot.get()), reuse};
    } catch (const OutOfMemory&) {
      if (!make_room()) throw;
    }
  }
}

void PrefixCache::keep(std::span<const TokenId> text, std::shared_ptr<const Executor::Snapshot> snapshot) {
  if (text.empty()) return;
  tree_.add(text, std::move(snapshot));
  if (tree_.size() > limits_.checkpoints) evict();
}

void PrefixCache::clear() {
  while (tree_.evict()) {
  }
}

bool PrefixCache::park(std::size_t most_bytes) {
  while (true) {
    const Parked parked = executor_.park(most_bytes);
    if (parked.freed_bytes >= most_bytes) return true;
    // What is on its way to the disk will free its memory soon, and what comes from there is about to be used.
    if (parked.stranded_bytes <= limits_.idle_bytes || uses_disk() || !evict()) return false;
    most_bytes -= parked.freed_bytes;
  }
}

bool PrefixCache::make_room() {
  const Parked parked = executor_.park(SIZE_MAX);
  if (parked.freed_bytes > 0) return true;
  if (!disk_ || !disk_->saving()) return parked.stranded_bytes > 0 && evict();
  disk_->finish_saving([] { return false; });
  return true;
}

void PrefixCache::go_on_with_disk(DiskCache::Patience patience) {
  if (!uses_disk()) return;
  disk_->go_on_saving(disk_->loading() ? DiskCache::Patience(0) : patience);
  if (!disk_->loading()) return;
  try {
    if (const std::optional<KeptText> loaded = disk_->go_on_loading(patience)) {
      just_loaded_ = loaded->snapshot;
      keep(loaded->text, loaded->snapshot);
    }
  } catch (const OutOfMemory&) {
    if (!make_room()) without_room_ = disk_->give_up_loading();
  }
}

void PrefixCache::save(const DiskCache::Interrupted& interrupted) {
  if (!disk_) return;
  disk_->begin_saving(tree_.ends(DiskCache::kLeastTokens));
  disk_->finish_saving(interrupted);
}

bool PrefixCache::evict() {
  if (disk_) disk_->begin_saving(tree_.claim_doomed(DiskCache::kLeastTokens));
  return tree_.evict();
}

}  // namespace varve
