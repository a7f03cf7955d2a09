#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "cpu/reference/vision.h"
#include "ops/device.h"

namespace varve::cpu {

class WorkerPool;

/// Every op in plain f32, written to be read beside its formula. The other devices are judged against it.
/// Its memory is the host's, and its ops may also be called outside a pass. Results do not depend on the pool.
/// Ops that multiply by a matrix do so through `project`, so a device that overrides that speeds them all up.
class ReferenceDevice : public Device {
 public:
  /// Without a pool, everything runs on the calling thread.
  explicit ReferenceDevice(WorkerPool* pool = nullptr) : pool_(pool) {}

  std::string name() const override { return "reference"; }
  /// The ops themselves follow the KvLayout they are given.
  KvType kv_type() const override { return KvType::kF32; }

  void upload(void* to, const void* from, std::size_t bytes) override { copy(to, from, bytes); }
  void download(void* to, const void* from, std::size_t bytes) override { copy(to, from, bytes); }
  void copy(void* to, const void* from, std::size_t bytes) override;
  void zero(void* to, std::size_t bytes) override;
  void* allocate_mapped(std::size_t bytes) override { return mapped_.emplace_back(bytes).data(); }

  std::size_t scratch_bytes(const Pass& /*pass*/) override { return 0; }
  void run(const Pass& pass, std::span<std::uint8_t> /*scratch*/) override { pass.issue(); }

  void project(const Project& op) override;
  void swiglu(const SwiGlu& op) override;
  void copy_rows(const CopyRows& op) override;
  void residual_write(const ResidualWrite& op) override;
  void norm_read(const NormRead& op) override;
  void hyper_read(const HyperRead& op) override;
  void delta_net(const DeltaNet& op) override;
  void select_blocks(const SelectBlocks& op) override;
  void attend(const Attend& op) override;
  void ngram_mix(const NgramMix& op) override;
  void route(const RouteRows& op) override;
  void experts(const Experts& op) override;
  void sample(const Sample& op) override;
  VisionOps& vision_ops() override { return vision_; }

  BlockDraftOps& block_draft_ops() override;

 protected:
  std::shared_ptr<BlockDraftOps> block_draft_ops_;  // made when first asked for

 private:
  /// Calls `body` with each of [0, count), in any order and perhaps on several threads.
  void for_each(int count, const std::function<void(int)>& body);
  void feed_forward(const FeedForward& weights, int rows, const float* input, float* out);

  WorkerPool* pool_;
  ReferenceVision vision_{pool_};
  std::vector<std::vector<std::uint8_t>> mapped_;
};

}  // namespace varve::cpu
