#pragma once

#include "gpu/kernels/matvec.h"
#include "ops/experts.h"

namespace varve::gpu {

inline constexpr Kernel<RouteRows> kRoute{"route", 128};  // a warp a row

/// Of a narrow batch.
inline constexpr int kMaxRows = 16;
inline constexpr int kMaxPairs = kMaxRows * kMaxExpertsUsed;
inline constexpr int kMaxPulls = 4;

/// The card and the host number the expert ops of a pass from 1; these are the last that each side has reached.
/// Each flag has one writer and a cache line of its own.
struct MailboxFlags {
  alignas(128) uint32_t posted;
  alignas(128) uint32_t served;
  alignas(128) uint32_t abandoned;  // the card's patience ran out
};

/// Where a bank's misses may be pulled to, and how many should be.
struct Landings {
  uint8_t* slots[kMaxPulls];
  int32_t count;
  float link_share;
};

/// What became of an op's misses. The first distinct ones are pulled, each to the landing of its index.
struct MissPlan {
  int32_t for_host[kMaxRows];  // a bit for each of a row's routes
  int32_t pulls;
  int32_t pulled[kMaxPulls];
};

/// What the card tells the host of one op. Each op of a pass has its own, since the host reads them all afterwards.
struct Notice {
  Route routes[kMaxPairs];
  MissPlan plan;
};

/// Mapped host memory, through which the card hands a narrow batch's misses to the host.
struct Mailbox {
  MailboxFlags* flags;
  Notice* notice;
  float* inputs;   // [rows, width]
  float* outputs;  // [rows, used, width]; only the host's are filled
  uint32_t turn;
  uint64_t patience_ns;
};

/// A narrow batch's experts are three launches and their sum. The host computes its misses all the while.
///
///   launch   the link                the arithmetic
///   1        pulls gate and up       gate and up of the cached and shared experts
///   2        pulls down              their down; gate and up of the pulled experts
///   3                                down of the pulled experts
///
/// A "pair" is a row and one of its routes; the shared expert's pairs come after all the others.
struct NarrowExpertsArgs {
  enum class Work : int32_t { kPull, kCached, kShared, kPulled };

  /// Consecutive blocks that do the same work: on gate and up, or on down. Products are cut into jobs: one for each
  /// routed pair, or for each group of rows of the shared expert and of each pull.
  struct Section {
    Work work;
    int32_t down;
    int32_t first_block;
    int32_t blocks;  // for each matrix of a job, or in all for pulling; the very first only posts
    int32_t tile_shift;
    Weights weights[2];  // a routed expert's addresses are offsets in its record
  };

  Experts op;
  const uint8_t* const* slots;  // [experts]; null for a miss
  const Landings* landings;     // null if the op may not pull
  Mailbox mailbox;
  MissPlan* plan;
  float* hidden;   // [pairs, 2, hidden_stride]: gate and up
  float* outputs;  // [pairs, width]
  int32_t hidden_stride;
  int32_t section_count;
  Section sections[4];

  VARVE_INLINE int routed_pairs() const { return op.rows * op.used; }
};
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
