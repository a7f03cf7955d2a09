#pragma once

#include "gpu/kernels/matvec.h"
#include "ops/experts.h"

namespace varve::gpu {

inline constexpr Kernel<RouteRows> kRoute{"route", 128};  // a warp a row

/// The card and the host number the expert ops of a pass from 1; these are the last that each side has reached.
/// Each flag has one writer and a cache line of its own.
struct MailboxFlags {
  alignas(128) uint32_t posted;
  alignas(128) uint32_t served;
  alignas(128) uint32_t abandoned;  // the card's patience ran out
};

/// Mapped host memory, through which the card hands a narrow batch's misses to the host.
struct Mailbox {
  MailboxFlags* flags;
  Route* routes;   // [rows, used]; this op's own, since the host reads them all after the pass
  float* inputs;   // [rows, width]
  float* outputs;  // [rows, used, width]; only the misses are filled
  uint32_t turn;
  uint64_t patience_ns;
};

/// A narrow batch's experts are three launches: gate and up, down, and the sum. A "pair" is a row and one of its
/// routes; the shared expert's pairs come after all the others.
struct NarrowExpertsArgs {
  /// The matrices of one launch, for the routed experts (whose addresses are offsets in a record) or the shared one.
  struct Step {
    Weights weights[2];  // gate and up, or down alone
    int32_t tile_shift;
    int32_t blocks;  // for each of them
  };

  Experts op;
  const uint8_t* const* slots;  // [experts]; null for a miss
  Mailbox mailbox;
  uint32_t* misses;  // [rows]: a bit for each route
  float* hidden;     // [pairs, 2, hidden_stride]: gate and up
  float* outputs;    // [pairs, width]
  int32_t hidden_stride;
  int32_t down;  // which of the two products this launch makes
  Step routed;
  Step shared;

  VARVE_INLINE int routed_pairs() const { return op.rows * op.used; }
};
/// Grid: the blocks of a step's matrices; by jobs. The first job posts to the mailbox; then come the routed pairs, and
/// the shared expert's groups of rows.
inline constexpr auto kExpertProduct = matvec_kernels<NarrowExpertsArgs>("expert_product_one", "expert_product_few");
/// A block a row. It waits for the host only if its row has a miss.
inline constexpr Kernel<NarrowExpertsArgs> kSumNarrowExperts{"sum_narrow_experts", 640};

struct SumWideExpertsArgs {
  Experts op;
  const int32_t* places;  // [rows, used]: the pair's row in `routed`
  const float* routed;    // [rows * used, width]
  const float* shared;    // [rows, width]
};
inline constexpr Kernel<SumWideExpertsArgs> kSumWideExperts{"sum_wide_experts", 320};  // a block a row

}  // namespace varve::gpu
