#include "gpu/kernels/experts.h"
#include "gpu/primitives.h"

namespace varve::gpu {

VARVE_KERNEL(copy_records, kCopyRecords) {
  static_assert(sizeof(Words4) == CopyRecordsArgs::kPieceBytes);
  release_next();
  await_previous();
  const CopyRecordsArgs::Copy& copy = args.copies[block_y()];
  const int piece = block_x() * kCopyRecords.threads + thread_index();
  if (piece < args.pieces)
    reinterpret_cast<Words4*>(copy.to)[piece] = reinterpret_cast<const Words4*>(copy.from)[piece];
}

}  // namespace varve::gpu
