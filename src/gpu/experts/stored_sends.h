#pragma once

#include <cstdint>
#include <deque>

#include "gpu/experts/expert_stream.h"
#include "ops/expert_store.h"

namespace varve::gpu {

/// Sends the experts of banks that have a store, and holds each there until its copy has landed.
class StoredSends {
 public:
  explicit StoredSends(ExpertStream& stream) : stream_(stream) {}

  /// As ExpertStream::send. It may wait for the disk, and throws if that fails.
  const std::uint8_t* send(const ExpertBank& bank, int expert);
  /// Once the stream has finished.
  void finish() { let_go_before(SIZE_MAX); }

 private:
  struct Hold {
    const ExpertBank* bank;
    int expert;
    ExpertStream::Position end;
  };

  void let_go_before(ExpertStream::Position end);

  ExpertStream& stream_;
  std::deque<Hold> holds_;
};

}  // namespace varve::gpu
