#include "gpu/kernels/experts.h"
#include "gpu/primitives.h"

namespace varve::gpu {

VARVE_KERNEL(copy_records, kCopyRecords) {
  constexpr int kPieces = CopyRecordsArgs::kThreadPieces, kThreads = kCopyRecords.threads;
  static_assert(sizeof(Words4) == CopyRecordsArgs::kPieceBytes);
  release_next();
  await_previous();
  const auto* from = reinterpret_cast<const Words4*>(args.copies[block_y()].from);
  auto* to = reinterpret_cast<Words4*>(args.copies[block_y()].to);
  const int first = block_x() * kPieces * kThreads + thread_index();
  Words4 pieces[kPieces];
  VARVE_UNROLL
  for (int i = 0; i < kPieces; ++i) pieces[i] = from[minimum(first + i * kThreads, args.pieces - 1)];
  VARVE_UNROLL
  for (int i = 0; i < kPieces; ++i) {
    if (first + i * kThreads < args.pieces) to[first + i * kThreads] = pieces[i];
  }
}

}  // namespace varve::gpu
