#include "gpu/kernels/narrow_experts.h"
#include "gpu/kernels/routing.h"

namespace varve::gpu {
namespace {

/// Sums over the pairs, in their order.
struct Prefix {
  int before;
  int total;

  VARVE_DEVICE Prefix(int value, int32_t* row_totals) : before(value) {
    VARVE_UNROLL
    for (int step = 1; step < kMaxExpertsUsed; step *= 2) {
      const int earlier = shuffle(before, (lane_index() - step) & (kWarpLanes - 1));
      if (lane_index() >= step) before += earlier;
    }
    if (lane_index() == kMaxExpertsUsed - 1) row_totals[warp_index()] = before;
    block_barrier();
    const int of_row = lane_index() < block_threads() / kWarpLanes ? row_totals[lane_index()] : 0;
    before += warp_sum(lane_index() < warp_index() ? of_row : 0) - value;
    total = warp_sum(of_row);
  }
};

/// Three counts in one word, so that one sum serves them all.
struct Tally {
  static constexpr int kLight = 1, kHeavy = 1 << 10, kMiss = 1 << 20;
  static_assert(kMaxPairs < kHeavy);

  int word;

  VARVE_DEVICE int light_jobs() const { return word & (kHeavy - 1); }
  VARVE_DEVICE int heavy_jobs() const { return (word & (kMiss - 1)) >> 10; }
  VARVE_DEVICE int misses() const { return word >> 20; }
};

/// Numbers the misses again, those with more rows first: a row costs the host time, and the link none.
VARVE_DEVICE int busiest_first(PlanShared& shared, bool has_miss, int miss, int rows, int misses) {
  const int key = rows * kMaxPairs - miss;
  if (has_miss) shared.miss_keys[miss] = key;
  block_barrier();
  int before = 0;
  for (int i = 0; i < misses; ++i) before += shared.miss_keys[i] > key ? 1 : 0;
  return before;
}

/// A warp is a row, and a lane one of its routes. An expert's first user sees to it.
VARVE_DEVICE void plan(const PlanExpertsArgs& args, PlanShared& shared, int room, PullShare share) {
  const Experts& op = args.op;
  const int row = warp_index(), rank = lane_index();
  const bool routed = row < op.rows && rank < op.used;
  int expert = 0;
  if (args.routing.scores == nullptr) {
    if (routed) expert = op.routes[row * op.used + rank].expert;
  } else if (row < op.rows) {
    expert = route_row(args.routing, row).expert;
  }
  constexpr int kNeed = 1 << kMaxRows;
  if (routed) atomic_add(&shared.users[expert], (1 << row) + (rank < args.needed_ranks ? kNeed : 0));
  block_barrier();

  const bool cached = shared.records[expert] != nullptr, paired = routed && (cached || shared.users[expert] >= kNeed);
  const int shift = first_set_bit(args.job_rows), users = popcount(shared.users[expert] & (kNeed - 1));
  const int nth = popcount(shared.users[expert] & ((1 << row) - 1)), jobs = (users + args.job_rows - 1) >> shift;
  const bool first = paired && nth == 0;
  const int heavy =
      args.job_rows > ExpertJob::kLightPairs ? (users + args.job_rows - 1 - ExpertJob::kLightPairs) >> shift : 0;
  const int own = cached ? heavy * Tally::kHeavy + (jobs - heavy) * Tally::kLight : Tally::kMiss;
  const Prefix prefix(first ? own : 0, shared.row_totals);
  const Tally all{prefix.total};
  const int misses = all.misses();
  const int pulls = minimum(room, share.pulls_among(misses));
  int miss = Tally{prefix.before}.misses();
  if (pulls > 0 && pulls < misses) miss = busiest_first(shared, first && !cached, miss, users, misses);
  if (first) shared.first_jobs[expert] = cached ? prefix.before : miss;
  if (first && !cached && miss < pulls) {
    args.plan->pulled[miss] = expert;
    shared.pulled_jobs[miss] = jobs;
  }
  block_barrier();

  const int index = shared.first_jobs[expert];
  const bool for_host = paired && !cached && index >= pulls;
  int pulled_before = 0, all_pulled = 0;
  VARVE_NO_UNROLL
  for (int i = 0; i < pulls; ++i) {
    all_pulled += shared.pulled_jobs[i];
    if (i < index) pulled_before = all_pulled;
  }
  if (paired && !for_host) {
    const Tally before{index};
    const int own_job = nth >> shift;
    const int cached_job =
        own_job + (own_job < heavy ? before.heavy_jobs() : all.heavy_jobs() + before.light_jobs() - heavy);
    ExpertJob& job = cached ? args.cached_jobs[cached_job] : args.pulled_jobs[pulled_before + own_job];
    const int within = nth & (args.job_rows - 1);
    reinterpret_cast<uint8_t*>(&job.places)[within] = static_cast<uint8_t>(ExpertJob::place_of(row, rank));
    if (within == 0) {
      job.record = cached ? shared.records[expert] : shared.landings[index];
      job.count = minimum(args.job_rows, users - nth);
    }
  }
  const uint32_t of_row = ballot(for_host), for_card = ballot(paired && !for_host);
  if (rank == 0) {
    args.plan->for_host[row] = of_row;
    args.plan->for_card[row] = for_card;
  }
  if (thread_index() > 0) return;
  args.plan->counts = {static_cast<int16_t>(all.heavy_jobs() + all.light_jobs()),
                       static_cast<int16_t>(all.heavy_jobs()), all_pulled, pulls, misses - pulls};
}

}  // namespace

VARVE_KERNEL(plan_experts, kPlanExperts) {
  // Slots and landings change only between passes.
  PlanShared& shared = *shared_memory<PlanShared>();
  for (int expert = thread_index(); expert < args.op.bank.experts; expert += block_threads()) {
    shared.records[expert] = load_constant(args.slots + expert);
    shared.users[expert] = 0;
  }
  const Landings* landings = args.landings;
  if (landings != nullptr && thread_index() < kMaxPulls) {
    shared.landings[thread_index()] = load_constant(landings->slots + thread_index());
  }
  const int room = landings != nullptr ? load_constant(&landings->count) : 0;
  PullShare share;
  if (landings != nullptr)
    share = {load_constant(&landings->share.link_share), load_constant(&landings->share.backlog)};
  block_barrier();
  await_previous();
  release_next();  // only now, so that the long launch after it finds the card empty
  plan(args, shared, room, share);
}

}  // namespace varve::gpu
