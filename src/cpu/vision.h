#pragma once

#include "cpu/instruction_set.h"
#include "cpu/reference/vision.h"

namespace varve::cpu {

/// An image encoder's ops with attention at full speed, over keys and values as halves.
class CpuVision final : public ReferenceVision {
 public:
  CpuVision(WorkerPool& pool, InstructionSet cap) : ReferenceVision(&pool), cap_(cap) {}

  void attend_patches(const AttendPatches& op) override;

 private:
  InstructionSet cap_;
};

}  // namespace varve::cpu
