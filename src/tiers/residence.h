#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/log.h"
#include "ops/device.h"
#include "platform/pages.h"
#include "tiers/block_heap.h"
#include "tiers/expert_arena.h"
#include "tiers/expert_map.h"
#include "tiers/expert_ranking.h"
#include "tiers/expert_statistics.h"

namespace varve {

/// Where one stage of a model lives: a device, and one span of its memory.
///
///   | dense weights | workspace ->        experts, if it is a card        <- KV pages and recurrent states |
///
/// A model calls `allocate` and `load_experts`, then `open` once, and only then the rest. One thread uses it at a time.
/// Every address is aligned to kDeviceAlignment, and memory starts as anything. Running short throws OutOfMemory and
/// changes nothing.
class Residence {
 public:
  virtual ~Residence() = default;
  Residence(const Residence&) = delete;
  Residence& operator=(const Residence&) = delete;

  Device& device() const { return device_; }
  /// Of the pages here: the device's own, unless another is chosen before the model loads.
  KvType kv_type() const { return kv_type_; }
  void choose_kv_type(KvType type) { kv_type_ = type; }
  /// Likewise before the model loads.
  void keep_experts_in(const ExpertRam& ram) { experts_.keep_in(ram); }

  /// Device memory for life.
  std::uint8_t* allocate(std::size_t bytes);
  /// Reads a layer's routed experts into host memory. Banks are numbered in the order of these calls.
  /// `progress` counts the bytes of this bank.
  ExpertBank load_experts(const ExpertSource& source, const Progress& progress = {});
  /// Ends loading, and fills the expert cache if there is one. While it reads experts it calls `alive`, which may
  /// throw.
  void open(const std::function<void()>& alive = {});

  /// Device memory for a KV page or a recurrent state, given back when its last holder lets go, which must be on the
  /// model's thread and before the residence ends. Not during a pass.
  std::shared_ptr<std::uint8_t> take(std::size_t bytes);
  /// What is left for `take` and the workspace together, though perhaps not in one piece.
  std::size_t spare_bytes() const;

  /// Returns the workspace for a pass of `rows`: activations and the device's scratch memory. It always starts at the
  /// same address. After a narrow pass its contents last until they are overwritten; after a wide one, until end_pass.
  std::span<std::uint8_t> begin_pass(int rows, std::size_t workspace_bytes);
  /// After Device::run has returned and the results are read. A pass that fails need not call it.
  void end_pass();

  /// Downloads by the fastest way there is. The values last until the next call.
  std::span<float> receive(const float* from, std::size_t count);
  /// Host memory from which uploads are fastest. It lasts until the next call.
  std::span<std::uint8_t> outbox(std::size_t bytes) { return grown(outbox_, bytes); }

  virtual ExpertStatistics statistics() const;
  /// Not during a pass.
  virtual ExpertMap expert_map() const;

 protected:
  Residence(Device& device, std::span<std::uint8_t> memory, cpu::WorkerPool& pool);

  /// Null unless RAM is limited.
  RamTier* tier() const { return experts_.tier(); }

  // What a card does besides. The ranges are parts of `spare`.
  virtual void on_experts_memory(std::span<const std::uint8_t> /*memory*/) {}
  virtual void on_open(std::span<const ExpertBank> /*banks*/, std::span<std::uint8_t> /*spare*/) {}
  virtual ExpertOrder known_order() { return {}; }
  virtual void on_borrow(ByteRange /*range*/) {}
  virtual void on_return(ByteRange /*range*/) {}
  virtual void on_begin(int /*rows*/) {}
  virtual void on_end() {}
  /// The inbox or the outbox moves. `before` is empty the first time.
  virtual void on_new_box(std::span<const std::uint8_t> /*before*/, std::span<std::uint8_t> /*box*/) {}

 private:
  std::span<std::uint8_t> grown(Pages& box, std::size_t bytes);
  void resize_workspace(std::size_t bytes);
  [[noreturn]] void run_short(const char* purpose, std::size_t bytes) const;

  Device& device_;
  KvType kv_type_;
  std::span<std::uint8_t> spare_;  // what `allocate` has left
  ExpertArena experts_;
  Pages inbox_;
  Pages outbox_;
  std::optional<BlockHeap> blocks_;  // once open
  std::size_t workspace_bytes_ = 0;
  std::size_t narrow_workspace_bytes_ = 0;  // the most that a narrow pass has asked for
};

}  // namespace varve
