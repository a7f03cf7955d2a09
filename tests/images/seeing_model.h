#pragma once

#include "cpu/reference/reference_device.h"
#include "engine/model_executor.h"
#include "support/files.h"

namespace varve::testing {

/// Its encoder lies beside it.
inline ModelFile seeing_model() { return ModelFile::open(fixture("tiny-qwen4exp/tiny-qwen4exp-merged-Q4_0.gguf")); }

/// In FP32, where two readings of a prompt agree however they are cut.
inline std::unique_ptr<Device> reference_device(cpu::WorkerPool& pool) {
  return std::make_unique<cpu::ReferenceDevice>(&pool);
}

}  // namespace varve::testing
