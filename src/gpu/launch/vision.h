#pragma once

#include "gpu/queue.h"
#include "ops/vision.h"

namespace varve::gpu {

class CardVision final : public VisionOps {
 public:
  explicit CardVision(Queue& queue) : queue_(queue) {}

  void cut_patches(const CutPatches& op) override;
  void add_and_norm(const AddAndNorm& op) override;
  void gelu(const Gelu& op) override;
  void attend_patches(const AttendPatches& op) override;

 private:
  Queue& queue_;
};

}  // namespace varve::gpu
