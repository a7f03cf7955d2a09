#pragma once

#include "gpu/kernels/matmul.h"
#include "ops/experts.h"

namespace varve::gpu {

inline constexpr Kernel<RouteRows> kRoute{"route", 128};  // a warp a row

/// Sorts a wide batch's pairs, each a row and one of its routes, by expert. A thread a pair.
struct SortPairsArgs {
  const Route* routes;
  int32_t rows;
  int32_t used;
  int32_t* of_expert;
  int32_t* places;      // [rows, used]
  int32_t* input_rows;  // the row of the pair at each place
};
/// Counts in `of_expert`, from zero. A pair's place is then among those of its expert.
inline constexpr Kernel<SortPairsArgs> kCountPairs{"count_pairs", 256};
/// Adds `of_expert`, each one's first place, and fills `input_rows`.
inline constexpr Kernel<SortPairsArgs> kPlacePairs{"place_pairs", 256};

/// Within the card. A layer keeps a hundred streamed experts, and the driver would take 10 µs over each.
/// A thread takes a piece, and the grid's y is the copy.
struct CopyRecordsArgs {
  static constexpr int kPieceBytes = 16;

  struct Copy {
    uint8_t* to;
    const uint8_t* from;
  };

  int32_t pieces;  // of a record
  Copy copies[8];
};
inline constexpr Kernel<CopyRecordsArgs> kCopyRecords{"copy_records", 256};

struct SumWideExpertsArgs {
  Experts op;
  const int32_t* places;  // [rows, used]: the pair's row in `routed`
  HalfRows routed;        // [rows * used, width]
  HalfRows shared;        // [rows, width]
};
inline constexpr Kernel<SumWideExpertsArgs> kSumWideExperts{"sum_wide_experts", 320};  // a block a row

}  // namespace varve::gpu
