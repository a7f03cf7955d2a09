#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "engine/executor.h"

namespace varve {

/// The model's state after the first `length` tokens of a sequence. Recurrent state cannot be cut back, so reading can
/// go on only from such a point.
struct ResumePoint {
  int length = 0;
  std::shared_ptr<const Executor::Snapshot> snapshot;  // null at length 0
};

/// A sequence between requests.
struct IdleSequence {
  Tokens tokens;
  ResumePoint checkpoint;
  ResumePoint end;
};

/// Where a prompt can be taken up.
struct Reuse {
  ResumePoint from;
  ResumePoint checkpoint;  // at or before `from`
};

/// Keeps finished sequences, so that a prompt which extends one costs only what is new in it.
class IdleSequences {
 public:
  explicit IdleSequences(std::size_t capacity) : capacity_(capacity) {}

  /// Removes the sequence that saves the most of `prompt`, if any does. At least one token is left to read.
  Reuse take(std::span<const TokenId> prompt);
  void keep(IdleSequence sequence);
  /// Frees the sequence that is least worth keeping. False if there is none.
  bool evict();

 private:
  struct Entry {
    IdleSequence sequence;
    std::int64_t worth;
  };

  std::size_t capacity_;
  std::vector<Entry> entries_;
  /// An entry is worth its length plus the worth of the last one evicted before it came. So a long conversation
  /// outlasts many short side requests, but not for ever.
  std::int64_t last_evicted_worth_ = 0;
};

}  // namespace varve
