#include "engine/prefix_cache.h"

#include <utility>

#include "base/error.h"

namespace varve {

PrefixCache::PrefixCache(Executor& executor)
    : executor_(executor), limits_(executor.limits()), tree_(limits_.state_tokens) {
  if (DiskPlace place = executor.disk_place(); place.budget_bytes > 0) disk_.emplace(executor, std::move(place));
}

PrefixCache::Opened PrefixCache::open(std::span<const TokenId> prompt) {
  const Reuse reuse = find(prompt.first(prompt.size() - 1));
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

void PrefixCache::keep(std::span<const TokenId> text, const Executor::Reader& reader) {
  if (!text.empty()) add(text, executor_.save(reader));
}

void PrefixCache::clear() {
  while (tree_.evict()) {
  }
}

bool PrefixCache::park(std::size_t most_bytes) {
  while (true) {
    const Parked parked = executor_.park(most_bytes);
    if (parked.freed_bytes >= most_bytes) return true;
    if (parked.stranded_bytes <= limits_.idle_bytes || !tree_.evict()) return false;
    most_bytes -= parked.freed_bytes;
  }
}

bool PrefixCache::make_room() {
  const Parked parked = executor_.park(SIZE_MAX);
  return parked.freed_bytes > 0 || (parked.stranded_bytes > 0 && tree_.evict());
}

void PrefixCache::save(const DiskCache::Interrupted& interrupted) {
  if (disk_) disk_->save(tree_.ends(DiskCache::kLeastTokens), interrupted);
}

Reuse PrefixCache::find(std::span<const TokenId> text) {
  bool from_disk = false;
  while (disk_) {
    const int length = disk_->find(text, tree_.find(text).length);
    if (length == 0) break;
    park();
    try {
      // A damaged one is removed, and a shorter one may then do.
      if (auto snapshot = disk_->load(text.first(length))) {
        add(text.first(length), std::move(snapshot));
        from_disk = true;
      }
    } catch (const OutOfMemory&) {
      if (!make_room()) break;
    }
  }
  Reuse reuse = tree_.find(text);
  reuse.from_disk = from_disk;
  return reuse;
}

void PrefixCache::add(std::span<const TokenId> text, std::unique_ptr<Executor::Snapshot> snapshot) {
  tree_.add(text, std::move(snapshot));
  if (tree_.size() > limits_.checkpoints) tree_.evict();
}

}  // namespace varve
