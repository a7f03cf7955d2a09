#pragma once

#include "gpu/queue.h"
#include "ops/block_draft.h"

namespace varve::gpu {

class CardBlockDraftOps final : public BlockDraftOps {
 public:
  explicit CardBlockDraftOps(Queue& queue) : queue_(queue) {}

  void tap_residual(const TapResidual& op) override;
  void store_cells(const StoreCells& op) override;
  void convolve(const Convolve& op) override;
  void convolved_read(const ConvolvedRead& op) override;
  void attend_blocks(const AttendBlocks& op) override;
  void find_candidates(const FindCandidates& op) override;

 private:
  Queue& queue_;
};

}  // namespace varve::gpu
