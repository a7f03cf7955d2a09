#pragma once

// A narrow batch's experts are a plan, three launches of products and their sum. The shared expert's gate and up come
// before them, with the router. The host computes its misses all the while.
//
//   launch   the link                the arithmetic
//   1        pulls gate and up       gate and up of the cached experts
//   2        pulls down              their down, and the shared expert's; gate and up of the pulled experts
//   3        brings the host's word  down of the pulled experts

#include "gpu/kernel.h"
#include "gpu/kernels/link.h"
#include "gpu/kernels/mailbox.h"
#include "gpu/kernels/tiling.h"

namespace varve::gpu {

/// Pairs of one expert that a block computes together, so that it reads the expert once for them all.
struct alignas(16) ExpertJob {
  const uint8_t* record;
  uint32_t places;  // a byte for each pair
  int32_t count;

  /// A job of more is heavy: the products take their input rows two at a time.
  static constexpr int kLightPairs = 2;

  /// A pair's row in the buffers of hidden values and outputs.
  VARVE_INLINE static constexpr int place_of(int row, int rank) { return row * kMaxExpertsUsed + rank; }
  VARVE_INLINE int place(int index) const { return static_cast<int>(places >> (8 * index) & 0xff); }
};
static_assert(kMaxPairs <= 256 && kQuadRows <= 4);

struct ExpertBuffers {
  float* gates;
  float* ups;
  int32_t hidden_stride;
  float* outputs;
};

/// What all of an op's kernels share.
struct NarrowExpertsArgs {
  Experts op;
  const Landings* landings;  // null if the op may not pull
  Mailbox mailbox;
  LinkLimit* link_limit;
  int32_t job_rows;  // the most pairs of a job: 2 or 4
  int32_t row_groups;
  MissPlan* plan;
  ExpertJob* cached_jobs;
  ExpertJob* pulled_jobs;
  ExpertBuffers routed;  // by place
  ExpertBuffers shared;  // by row

  VARVE_INLINE int pairs() const { return op.rows * op.used; }
  VARVE_INLINE int most_pulled_jobs() const { return kMaxPulls * row_groups; }
};

/// One block, with a warp a row, routes and makes the jobs.
struct PlanExpertsArgs : NarrowExpertsArgs {
  RouteRows routing;            // without scores if the routes are given
  const uint8_t* const* slots;  // [experts]; null for a miss
  int32_t needed_ranks;         // a miss is skipped unless it is among this many best of some row
};
inline constexpr Kernel<PlanExpertsArgs> kPlanExperts{"plan_experts", kMaxRows* kWarpLanes};

struct PlanShared {
  const uint8_t* records[kMaxExperts];
  int32_t users[kMaxExperts];       // a bit for each row, and above those a count of the rows that need it
  int32_t first_jobs[kMaxExperts];  // of a cached expert, as a Tally; a miss has its number among the misses
  int32_t miss_keys[kMaxPairs];
  int32_t row_totals[kMaxRows];
  int32_t pulled_jobs[kMaxPulls];
  const uint8_t* landings[kMaxPulls];
};

struct ExpertProductArgs : NarrowExpertsArgs {
  enum class Work : int32_t { kPost, kPull, kAwaitHost, kCached, kShared, kPulled };
  static constexpr int kMaxSections = 4;

  /// Consecutive blocks that do the same work, on gate and up or on down. They share the tiles of all its jobs.
  struct Section {
    Work work;
    int32_t down;
    int32_t prefetches;
    Tiling tiling;  // a routed expert's addresses are offsets in its record
    float* out;
    int32_t out_stride;
  };

  int32_t follows_plan;
  int32_t section_count;
  /// Without and with pulls. The last section goes on to later blocks if it has more jobs than blocks.
  int32_t first_blocks[2][kMaxSections + 1];
  Section sections[kMaxSections];
};
inline constexpr Kernel<ExpertProductArgs> kExpertProduct{"expert_product", kProductThreads, 2};

/// A thread takes four columns; the grid's y is the row.
inline constexpr Kernel<NarrowExpertsArgs> kSumNarrowExperts{"sum_narrow_experts", 128};

}  // namespace varve::gpu
