#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "cpu/expert_kernels.h"
#include "cpu/instruction_set.h"
#include "cpu/matrix_products.h"
#include "cpu/reference/reference_device.h"
#include "cpu/stage_clock.h"
#include "cpu/vision.h"

namespace varve::cpu {

/// The host at full speed. Ops that take a negligible share of a pass are the reference's. It keeps its own workspace,
/// which grows to fit the widest pass. Results do not depend on the pool.
class CpuDevice final : public ReferenceDevice {
 public:
  explicit CpuDevice(WorkerPool& pool, InstructionSet cap = InstructionSet::kAvx512);

  /// "AMD Ryzen 7 9800X3D 8-Core Processor (AVX-512, 8 threads)".
  std::string name() const override;
  KvType kv_type() const override { return KvType::kF16; }

  void run(const Pass& pass, std::span<std::uint8_t> scratch) override;
  void profile_into(Profile* profile) override { clock_.profile_into(profile); }
  void begin_stage(const char* stage) override { clock_.begin_stage(stage); }

  /// From now on `watcher` is shown the routes of each mixture. Null ends that.
  void watch_routes(std::function<void(const Experts&)> watcher) { watcher_ = std::move(watcher); }

  void project(const Project& op) override;
  void swiglu(const SwiGlu& op) override;
  void hyper_read(const HyperRead& op) override;
  void delta_net(const DeltaNet& op) override;
  void select_blocks(const SelectBlocks& op) override;
  void attend(const Attend& op) override;
  void experts(const Experts& op) override;
  VisionOps& vision_ops() override { return fast_vision_; }

  BlockDraftOps& block_draft_ops() override;

 private:
  void multiply(const Project& op);
  void experts_of_rows(const Experts& op, int first_row, int rows);

  WorkerPool& workers_;
  StageClock clock_;
  std::function<void(const Experts&)> watcher_;
  InstructionSet instruction_set_;
  const Kernels& kernels_;
  MatrixProducts products_;
  ExpertKernels experts_;
  CpuVision fast_vision_{workers_, instruction_set_};
  std::vector<Miss> uses_;
  Workspace<Operand> operands_;
  Workspace<float*> outs_;
  Workspace<QuantisedGroup> groups_;
  Workspace<float> values_;
};

}  // namespace varve::cpu
