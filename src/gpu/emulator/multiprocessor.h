#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "gpu/driver.h"
#include "gpu/emulator/emulator.h"
#include "gpu/emulator/fiber.h"
#include "gpu/emulator/thread.h"

namespace varve::gpu::emulator {

/// Runs launches on the host thread that made it, one block at a time. Each warp goes as far as it can before another
/// gets a turn, which is the order most likely to expose a missing barrier.
class Multiprocessor {
 public:
  /// A kernel that spins gives up when `stop` is requested.
  Multiprocessor(const EmulatedCard& card, std::stop_token stop);

  /// Throws if the kernel faults.
  void run(const KernelEntry& kernel, const LaunchShape& shape, const void* parameter);

  // The rest is called by the running GPU thread; see thread.h.
  [[noreturn]] void fault(const char* reason);
  void exchange(Combine combine, void* operand);
  void wait_for_block();
  void yield();
  void start_copy(void* shared, const void* global, bool valid);
  void close_copy_group();
  void finish_copies(int groups_left);

 private:
  struct Copy {
    void* to;
    std::array<std::uint8_t, 16> bytes;
    int group;
  };

  struct Lane : Thread {
    Fiber fiber{live};
    std::vector<Copy> copies;
    int closed_groups = 0;
  };

  /// Sets of lanes. One that is in none of them has ended.
  struct Warp {
    std::uint32_t ready = 0;
    std::uint32_t exchanging = 0;
    std::uint32_t at_barrier = 0;
    std::uint32_t paused = 0;
    Combine combine = nullptr;
    std::array<void*, kWarpLanes> operands{};
  };

  static void live();
  static Lane& running() { return *static_cast<Lane*>(current_thread); }
  void run_block();
  void suspend(std::uint32_t Warp::* reason);
  void hand_over(Fiber& from);
  bool find_ready_warp();
  bool wake(std::uint32_t Warp::* reason);

  const TileLayout layout_;
  const bool reverse_;
  const std::stop_token stop_;
  Fiber host_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  std::vector<Warp> warps_;
  int warp_ = 0;
  Block block_{};
  const KernelEntry* kernel_ = nullptr;
  const void* parameter_ = nullptr;
  const char* fault_ = nullptr;
};

}  // namespace varve::gpu::emulator
