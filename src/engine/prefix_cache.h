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

  /// A reader that has read as much of `prompt` as is kept, but not its last token. Throws OutOfMemory.
  Opened open(std::span<const TokenId> prompt);
  /// `reader` has read `text`.
  void keep(std::span<const TokenId> text, const Executor::Reader& reader);
  void favour(std::span<const TokenId> text) { tree_.favour(text); }
  int checkpoints() const { return tree_.size(); }
  /// Drops all that is not on disk.
  void clear();
  void forget(std::span<const TokenId> text) { tree_.forget(text); }

  /// Moves about `most_bytes` that no reader uses off the device, and evicts what fits nowhere. True if there is more.
  bool park(std::size_t most_bytes = SIZE_MAX);
  /// For when the device is short of memory. False if checkpoints have none left to give.
  bool make_room();
  /// Writes the long conversations to disk, if there is a place for them.
  void save(const DiskCache::Interrupted& interrupted);

 private:
  /// From the disk, if that has much more of `text` than the tree.
  Reuse find(std::span<const TokenId> text);
  void add(std::span<const TokenId> text, std::unique_ptr<Executor::Snapshot> snapshot);

  Executor& executor_;
  Limits limits_;
  PrefixTree tree_;
  std::optional<DiskCache> disk_;
};

}  // namespace varve
