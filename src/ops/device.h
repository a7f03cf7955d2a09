#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "ops/attention.h"
#include "ops/delta_net.h"
#include "ops/experts.h"
#include "ops/linear.h"
#include "ops/ngram.h"
#include "ops/residual.h"
#include "ops/sample.h"

namespace varve {

/// Batches of up to this many rows are bound by reading weights, and are worth recording.
inline constexpr int kNarrowRows = 16;

class BlockDraftOps;
class VisionOps;
struct Profile;

/// A sequence of ops.
struct Pass {
  std::function<void()> issue;
  /// Passes with equal keys and scratch issue equal ops, and nothing but ops, so a device may replay a recording in
  /// place of calling `issue`. Without a key, `issue` may also upload and download between ops.
  std::optional<std::uint64_t> key;
  /// False lets `run` return while a pass without experts is still under way.
  bool awaited = true;
  /// Work that is worth doing only while the host would wait for a recording. It may not use the device.
  std::function<void()> meanwhile = {};
};

/// Where a model's arithmetic runs. One thread uses a device at a time. Calls take effect in order.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string name() const = 0;
  virtual KvType kv_type() const = 0;

  /// The host's memory is free for reuse, or filled, when these return.
  virtual void upload(void* to, const void* from, std::size_t bytes) = 0;
  virtual void download(void* to, const void* from, std::size_t bytes) = 0;
  /// These two stay within the device's memory.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  virtual void zero(void* to, std::size_t bytes) = 0;
  /// Memory for small results, which the host reads in place after their pass. It lasts as long as the device.
  virtual void* allocate_mapped(std::size_t bytes) = 0;

  /// The device memory that the ops of `pass` need for themselves. It may call `issue`, whose ops then do nothing and
  /// whose device addresses need not be real.
  virtual std::size_t scratch_bytes(const Pass& pass) = 0;
  /// Returns when the pass has finished. Ops are issued only from inside a pass.
  virtual void run(const Pass& pass, std::span<std::uint8_t> scratch) = 0;
  /// The ops that follow leave the first `bytes` of the scratch memory to the pass, which has values of its own there.
  virtual void hold_scratch(std::size_t /*bytes*/) {}

  /// Adds every later pass to `profile`, if the device keeps times. Null ends that.
  virtual void profile_into(Profile* /*profile*/) {}
  /// Names the ops that follow, for profiles. `stage` is a string literal.
  virtual void begin_stage(const char* /*stage*/) {}

  virtual void project(const Project& op) = 0;
  virtual void swiglu(const SwiGlu& op) = 0;
  virtual void copy_rows(const CopyRows& op) = 0;
  virtual void residual_write(const ResidualWrite& op) = 0;
  virtual void norm_read(const NormRead& op) = 0;
  virtual void hyper_read(const HyperRead& op) = 0;
  virtual void delta_net(const DeltaNet& op) = 0;
  virtual void select_blocks(const SelectBlocks& op) = 0;
  virtual void attend(const Attend& op) = 0;
  virtual void ngram_mix(const NgramMix& op) = 0;
  virtual void route(const RouteRows& op) = 0;
  virtual void experts(const Experts& op) = 0;
  virtual void sample(const Sample& op) = 0;

  /// A mixture's three ops, of which the first and the last read the same input. A device may fuse them.
  virtual void mixture(const Project& scoring, const RouteRows& routing, const Experts& mixing) {
    begin_stage("router");
    project(scoring);
    route(routing);
    begin_stage("experts");
    experts(mixing);
  }

  /// The ops that only an image encoder needs, and only a block drafter. A device that lacks them throws Error.
  virtual VisionOps& vision_ops();
  virtual BlockDraftOps& block_draft_ops();
};

}  // namespace varve
