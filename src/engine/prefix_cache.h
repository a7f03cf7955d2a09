#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "engine/disk_cache.h"
#include "engine/executor.h"
#include "engine/prefix_tree.h"

namespace varve {

/// Keeps checkpoints within the model's budgets, so that a prompt costs only what is new in it.
class PrefixCache {
 public:
  struct Opened {
    std::unique_ptr<Executor::Reader> reader;
    Reuse reuse;
  };

  explicit PrefixCache(Executor& executor);

  /// Whether more of `prompt` is on its way from the disk than `open` would find now. Asking is what sends for it.
  bool awaits_disk(std::span<const TokenId> prompt);
  /// A reader that has read as much of `prompt` as is in memory, but not its last token. Throws OutOfMemory.
  Opened open(std::span<const TokenId> prompt);
  /// `snapshot` has read `text`.
  void keep(std::span<const TokenId> text, std::shared_ptr<const Executor::Snapshot> snapshot);
  void favour(std::span<const TokenId> text) { tree_.favour(text); }
  int checkpoints() const { return tree_.size(); }
  std::vector<CachedConversation> conversations() const { return tree_.conversations(); }
  /// Drops all that is not on disk.
  void clear();
  void forget(std::span<const TokenId> text) { tree_.forget(text); }

  /// Moves about `most_bytes` that no reader uses off the device, and evicts what fits nowhere. True if there is more.
  bool park(std::size_t most_bytes = SIZE_MAX);
  /// For when the device is short of memory. False if checkpoints have none left to give.
  bool make_room();

  bool uses_disk() const { return disk_ && (disk_->loading() || disk_->saving()); }
  /// Moves at most one part from the disk, and one to it.
  void go_on_with_disk(DiskCache::Patience patience);
  /// Writes the long conversations to disk, if there is a place for them.
  void save(const DiskCache::Interrupted& interrupted);

 private:
  /// Sends it to the disk, if it ends a long conversation.
  bool evict();

  Executor& executor_;
  Limits limits_;
  PrefixTree tree_;
  std::optional<DiskCache> disk_;
  std::weak_ptr<const Executor::Snapshot> just_loaded_;
  Tokens without_room_;  // the text of a load that found no memory, until a prompt has gone on without it
};

}  // namespace varve
