#pragma once

#include <cstddef>
#include <memory>

namespace varve::gpu::emulator {

/// A stack that runs until it hands over to another, always on one host thread. The sanitizers are told of each switch.
/// Emulation is mostly switching, and this takes a third of the time of Boost's, whose returns are all mispredicted.
class Fiber {
 public:
  /// Stands for the calling thread's own stack.
  Fiber();
  /// `entry` never returns. A fiber is destroyed without unwinding.
  explicit Fiber(void (*entry)());
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  /// Called on the running fiber; returns when some fiber switches back to it.
  void switch_to(Fiber& next);

 private:
  static void start();
  void arrive();

  void* stack_pointer_ = nullptr;
  void (*entry_)() = nullptr;
  std::unique_ptr<std::byte[]> stack_;
  [[maybe_unused]] const void* stack_bottom_ = nullptr;
  [[maybe_unused]] std::size_t stack_bytes_ = 0;
  [[maybe_unused]] void* sanitizer_state_ = nullptr;
};

}  // namespace varve::gpu::emulator
