#pragma once

#include <functional>
#include <span>

#include "ops/vision.h"

namespace varve::cpu {

class WorkerPool;

/// An image encoder's ops in plain f32.
class ReferenceVision : public VisionOps {
 public:
  /// Without a pool, everything runs on the calling thread.
  explicit ReferenceVision(WorkerPool* pool) : pool_(pool) {}

  void cut_patches(const CutPatches& op) override;
  void add_and_norm(const AddAndNorm& op) override;
  void gelu(const Gelu& op) override;
  void attend_patches(const AttendPatches& op) override;

 protected:
  enum class Role { kQuery, kKey, kValue };

  /// A head as attention meets it: biased, turned unless it is a value, and scaled if it is a query.
  static void prepare_head(const AttendPatches& op, Role role, int patch, int head, std::span<float> out);
  /// Where a head's result goes. Asking for the last one clears the row's padding.
  static std::span<float> output_head(const AttendPatches& op, int patch, int head);

  void for_each(int count, const std::function<void(int)>& body);

 private:
  WorkerPool* pool_;
};

}  // namespace varve::cpu
