#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "gpu/kernels/hot_blocks.h"
#include "gpu/queue.h"

namespace varve::gpu {

/// Lets attention read sequences that have stubs in place of some pages.
class HotBlocks {
 public:
  using Launch = std::function<void(const Attend&)>;

  explicit HotBlocks(Queue& queue) : queue_(queue) {}

  /// As Accelerator::use_hot_parts. Recorded passes stay good.
  void use(std::span<std::uint8_t* const> parts);
  bool in_use() const { return in_use_; }

  /// Has `launch` attend to ops without stubs, which between them have the rows of `op`. It has a selection.
  void attend(const Attend& op, const Launch& launch);

 private:
  void allocate(int parts);
  void attend_narrow(const Attend& op, const Launch& launch);
  void attend_wide(const Attend& op, const Launch& launch);

  Queue& queue_;
  bool in_use_ = false;
  std::uint8_t** parts_ = nullptr;
  /// Its memory is not scratch, of which a narrow pass needs the same with stubs or without.
  HotBlocksArgs args_{};
};

}  // namespace varve::gpu
