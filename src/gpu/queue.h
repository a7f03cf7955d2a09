#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <unordered_map>
#include <utility>

#include "gpu/driver.h"
#include "gpu/int8_copy.h"
#include "gpu/kernel.h"
#include "ops/arena.h"

namespace varve::gpu {

/// What an op needs to put its kernels on the card: an ordered stream of launches, and scratch memory.
class Queue {
 public:
  explicit Queue(Driver& driver) : driver_(driver), stream_(driver.create_stream()), int8_copy_(driver) {}

  Driver& driver() const { return driver_; }
  const CardInfo& card() const { return driver_.info(); }
  Stream stream() const { return stream_; }

  /// An op opens an Arena::Scope and takes what it needs. Contents do not outlast the op, and start as anything.
  Arena& scratch() { return scratch_; }
  void use_scratch(std::span<std::uint8_t> memory) {
    scratch_ = Arena(memory);
    measuring_ = false;
    int8_copy_.outdate();
  }
  /// Until the next use_scratch, launches do nothing and scratch is only counted.
  void measure_scratch() {
    scratch_ = Arena();
    measuring_ = true;
  }
  bool measuring() const { return measuring_; }

  Int8Copy& int8_copy() { return int8_copy_; }

  /// Gives each later launch the address at which it stores the time of its end. Empty turns that off.
  using Stamps = std::function<std::uint64_t*(const char* kernel)>;
  void use_stamps(Stamps stamps) { stamps_ = std::move(stamps); }

  /// The next launch starts only when the earlier ones have ended, so it may treat what they wrote as constant.
  void forbid_overlap() { overlaps_next_ = false; }
  bool overlaps_next() const { return overlaps_next_ && card().overlaps_launches; }

  template <class Args>
  void launch(const Kernel<Args>& kernel, Grid grid, std::size_t shared_bytes, const Args& args) {
    int8_copy_.note_launch();
    if (measuring_ || grid.x == 0 || grid.y == 0 || grid.z == 0) return;
    const KernelParameter<Args> parameter{args, stamps_ ? stamps_(kernel.name) : nullptr};
    driver_.launch(function(kernel.name), {grid, kernel.threads, shared_bytes, overlaps_next()},
                   std::as_bytes(std::span(&parameter, 1)), stream_);
    overlaps_next_ = true;
    ++launches_;
  }
  std::uint64_t launches() const { return launches_; }

 private:
  Function function(const char* name) {
    const auto known = functions_.find(name);
    return known != functions_.end() ? known->second : functions_[name] = driver_.function(name);
  }

  Driver& driver_;
  Stream stream_;
  Int8Copy int8_copy_;
  Arena scratch_;
  bool measuring_ = false;
  bool overlaps_next_ = true;
  std::uint64_t launches_ = 0;
  Stamps stamps_;
  std::unordered_map<const char*, Function> functions_;
};

}  // namespace varve::gpu
