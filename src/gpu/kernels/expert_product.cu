#include "gpu/kernels/misses.h"
#include "gpu/kernels/tile_product.h"

namespace varve::gpu {
namespace {

using Args = ExpertProductArgs;
using Work = Args::Work;

/// A block's tiles. It has no more than a job has, so they are of two jobs at most. The launch ends with its slowest
/// warp, so blocks and warps get equal shares of the cost, and not of the tiles.
class Share {
 public:
  int first_job;
  int first_tile;
  int tiles[2];

  /// The `heavy` jobs come first.
  VARVE_DEVICE Share(int jobs, int heavy, int job_tiles, int block, int blocks)
      : heavy_(cost_of(jobs, heavy) <= kLight * blocks ? heavy : 0) {
    const int all = cost_of(jobs, heavy_) * job_tiles, each = quotient(all + blocks - 1, blocks);
    const auto tile_at = [&](int cost) {
      const int of_heavy = minimum(cost, kHeavy * heavy_ * job_tiles);
      return of_heavy / kHeavy + (minimum(cost, all) - of_heavy) / kLight;
    };
    const int first = tile_at(block * each), count = tile_at((block + 1) * each) - first;
    first_job = quotient(first, job_tiles);
    first_tile = first - first_job * job_tiles;
    tiles[0] = minimum(count, job_tiles - first_tile);
    tiles[1] = count - tiles[0];
  }

  /// Those that take the first job.
  VARVE_DEVICE int first_warps(int warps) const {
    if (tiles[1] == 0) return warps;
    const int first = cost_of(tiles[0], first_job < heavy_ ? tiles[0] : 0);
    const int second = cost_of(tiles[1], first_job + 1 < heavy_ ? tiles[1] : 0);
    const int fewer = quotient(warps * first, first + second);
    return first * (warps - fewer - 1) > second * fewer ? fewer + 1 : fewer;
  }

 private:
  static constexpr int kLight = 6, kHeavy = 7;

  VARVE_DEVICE static int cost_of(int all, int heavy) { return kLight * all + (kHeavy - kLight) * heavy; }

  int heavy_;
};

VARVE_DEVICE ExpertJob find_job(const Args& args, Work work, int index) {
  if (work != Work::kShared) return load_fresh((work == Work::kCached ? args.cached_jobs : args.pulled_jobs) + index);
  const int first_row = index * args.job_rows;
  return {nullptr, 0x03020100u + 0x01010101u * first_row, minimum(args.job_rows, args.op.rows - first_row)};
}

/// The input of `down` is silu(gate) * up. The warps take turns at 128 columns of a pair.
VARVE_DEVICE void activate(const Tiling& tiling, const ExpertBuffers& buffers, const ExpertJob (&jobs)[2],
                           int job_rows) {
  const int width = tiling.weights.matrix.columns, parts = ceil_div(width, 4 * kWarpLanes);
  VARVE_NO_UNROLL
  for (int item = warp_index(); item < (jobs[0].count + jobs[1].count) * parts; item += kProductWarps) {
    const int pair = quotient(item, parts), column = 4 * ((item - pair * parts) * kWarpLanes + lane_index());
    const int later = pair - jobs[0].count, place = later < 0 ? jobs[0].place(pair) : jobs[1].place(later);
    const int at = place * buffers.hidden_stride + (column < width ? column : 0);
    put_input<AnyFormat>(tiling, width, later < 0 ? pair : round_up(job_rows, 2) + later, column,
                         silu(load4(buffers.gates + at)) * load4(buffers.ups + at));
  }
}

VARVE_DEVICE void compute(const Args& args, const Args::Section& section, int block, int blocks, int job_count,
                          int heavy_jobs) {
  const Tiling& tiling = section.tiling;
  const Matrix& matrix = tiling.weights.matrix;
  const Share share(job_count, heavy_jobs, matrix.tiles(), block, blocks);
  if (share.tiles[0] == 0) return block_x() == 0 ? await_previous() : leave_without_waiting();
  ExpertJob jobs[2] = {find_job(args, section.work, share.first_job),
                       find_job(args, section.work, share.first_job + (share.tiles[1] > 0 ? 1 : 0))};
  if (share.tiles[1] == 0) jobs[1].count = 0;
  fetch_codebook(tiling);

  const int warp = uniform_warp(), first_warps = share.first_warps(tiling.warps);
  const bool second = warp >= first_warps;
  const ExpertJob own = second ? jobs[1] : jobs[0];
  const uint8_t* weights = own.record + reinterpret_cast<size_t>(matrix.data);
  TileProduct<AnyFormat> product(
      tiling,
      second ? TileRange{weights, 0, share.tiles[1], warp - first_warps, maximum(tiling.warps - first_warps, 1)}
             : TileRange{weights, share.first_tile, share.tiles[0], warp, first_warps},
      warp);
  if (section.prefetches) product.prefetch();
  await_previous();
  product.fetch_first();

  const int second_row = round_up(args.job_rows, 2);
  if (section.down) {
    activate(tiling, section.work == Work::kShared ? args.shared : args.routed, jobs, args.job_rows);
  } else {
    fetch_input(tiling, 0, jobs[0].count, [&](int i) { return jobs[0].place(i) / kMaxExpertsUsed; });
    fetch_input(tiling, second_row, jobs[1].count, [&](int i) { return jobs[1].place(i) / kMaxExpertsUsed; });
  }
  const int pair = lane_index() % kQuadRows;
  product.multiply(uniform(second ? second_row : 0), uniform(own.count),
                   {section.out + own.place(pair) * section.out_stride, pair < own.count ? 1 : 0});
}

}  // namespace

// The later launches start only once the plan is made. So they can read it without waiting, and fetch their weights
// while the one before them runs.
VARVE_KERNEL(expert_product, kExpertProduct) {
  if (args.follows_plan) await_previous();
  release_next();
  const JobCounts counts = load_fresh(&args.plan->counts);
  const int layout = counts.pulls > 0 ? 1 : 0;
  int index = 0;
  while (index + 1 < args.section_count && block_x() >= args.first_blocks[layout][index + 1]) ++index;
  const Args::Section& section = args.sections[index];
  const int block = block_x() - args.first_blocks[layout][index];
  const int blocks = args.first_blocks[layout][index + 1] - args.first_blocks[layout][index];

  if (section.work == Work::kPost || section.work == Work::kPull) {
    await_previous();
    return section.work == Work::kPost ? post(args) : pull(args, section.down != 0, block, blocks);
  }
  if (section.work == Work::kAwaitHost) {
    await_previous();
    if (counts.for_host > 0 && thread_index() == 0) await_host(args.mailbox);
    return;
  }
  const int jobs = section.work == Work::kCached   ? counts.cached
                   : section.work == Work::kPulled ? counts.pulled
                                                   : args.row_groups;
  compute(args, section, block, maximum(blocks, jobs), jobs, section.work == Work::kCached ? counts.heavy : 0);
}

}  // namespace varve::gpu
