#pragma once

#include <array>
#include <functional>

#include "ops/block_draft.h"

namespace varve::cpu {

class WorkerPool;

/// The part of ReferenceDevice that a block drafter needs.
class ReferenceBlockDraftOps : public BlockDraftOps {
 public:
  explicit ReferenceBlockDraftOps(WorkerPool* pool) : pool_(pool) {}

  void tap_residual(const TapResidual& op) override;
  void store_cells(const StoreCells& op) override;
  void convolve(const Convolve& op) override;
  void convolved_read(const ConvolvedRead& op) override;
  void attend_blocks(const AttendBlocks& op) override;
  void find_candidates(const FindCandidates& op) override;

 protected:
  using Head = std::array<float, kCellHeadSize>;
  using HalfHead = std::array<Half, kCellHeadSize>;

  // `row` counts through all the blocks. The query is scaled for its products.
  static Head query_of(const AttendBlocks& op, int row, int head);
  static HalfHead key_of(const AttendBlocks& op, int row, int kv_head);
  static HalfHead value_of(const AttendBlocks& op, int row, int kv_head);

  void for_each(int count, const std::function<void(int)>& body);

 private:
  WorkerPool* pool_;  // may be null
};

}  // namespace varve::cpu
