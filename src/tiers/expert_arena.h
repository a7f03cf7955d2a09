#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/log.h"
#include "format/tensor.h"
#include "ops/experts.h"
#include "platform/pages.h"

namespace varve {

namespace cpu {
class WorkerPool;
}

/// One matrix of each of a layer's experts, in a tensor of shape {columns, rows, experts}: `rows` of every expert's
/// rows, from `first_row` on. That is all of them unless gate and up share a tensor.
struct ExpertRows {
  const Tensor* tensor;
  int first_row;
  int rows;
};

/// Where a file keeps a layer's routed experts.
struct ExpertSource {
  int experts;
  ExpertRows gate;
  ExpertRows up;
  ExpertRows down;
};

/// The RAM that a stage's experts may have.
struct ExpertRam {
  std::optional<int> node;  // see platform/numa.h
};

/// Routed experts in host memory, packed, each bank in huge pages of its own.
class ExpertArena {
 public:
  explicit ExpertArena(cpu::WorkerPool& pool) : pool_(pool) {}

  /// Before the first bank is loaded.
  void keep_in(const ExpertRam& ram) { ram_ = ram; }

  /// Reads and packs a bank on all the workers. The file is not mapped, so the bank is all the memory that it costs.
  ExpertBank load(const ExpertSource& source, const Progress& progress);

  /// Warns if much of the banks' memory is in small pages, which are slower to read.
  void check_pages() const;

  std::span<const ExpertBank> banks() const { return banks_; }

 private:
  cpu::WorkerPool& pool_;
  ExpertRam ram_;
  std::vector<Pages> memory_;
  std::vector<ExpertBank> banks_;
};

}  // namespace varve
