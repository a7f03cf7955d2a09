#include "gpu/launch/expert_products.h"

#include <algorithm>
#include <cmath>

#include "gpu/launch/tiling.h"

namespace varve::gpu {
namespace {

using Args = ExpertProductArgs;
using Work = Args::Work;

/// Enough loads in flight to fill a PCIe 5.0 link.
constexpr int kPullBlocks = 16;

/// As many as leave room in shared memory for the weights, with two jobs to a block.
int job_rows(const Experts& op) {
  constexpr int kMostInputBytes = 16 * 1024;
  const FeedForward& routed = op.bank.shape;
  int row_bytes = 0;
  for (const Matrix& matrix : {routed.gate, routed.up, routed.down, op.shared.down}) {
    row_bytes = std::max(row_bytes, input_bytes(matrix.type, matrix.columns));
  }
  return op.rows > 2 && kQuadRows * row_bytes <= kMostInputBytes ? kQuadRows : 2;
}

}  // namespace

ExpertProducts::ExpertProducts(Products& products, const Experts& op, const Routing* routing,
                               const ExpertSources& sources)
    : products_(products), queue_(products.queue()), shares_(queue_.card()) {
  args_.op = op;
  args_.landings = sources.landings;
  args_.mailbox = sources.mailbox;
  args_.job_rows = job_rows(op);
  args_.row_groups = ceil_div(op.rows, args_.job_rows);
  args_.link_limit = queue_.card().link_limit;
  take_buffers();
  plan(routing, sources);

  // Gate and up are end to end in a record, and so one matrix if they have one format.
  const FeedForward routed = op.bank.shape.as_offsets();
  const bool as_one = routed.gate.type == routed.up.type;
  Matrix first = routed.gate;
  if (as_one) first.rows += routed.up.rows;
  const ExpertBuffers& buffers = args_.routed;

  launch({{Work::kPost}, {Work::kPull}, hidden(Work::kCached, first, buffers.gates, shares_.large)}, true);
  if (!as_one) {
    launch({hidden(Work::kPulled, routed.up, buffers.ups, shares_.small),
            hidden(Work::kCached, routed.up, buffers.ups, shares_.small)},
           false);
  }
  launch({{.work = Work::kPull, .down = 1},
          down(Work::kShared),
          hidden(Work::kPulled, first, buffers.gates, shares_.small),
          down(Work::kCached)},
         false);
}

void ExpertProducts::take_buffers() {
  Arena& scratch = queue_.scratch();
  const Experts& op = args_.op;
  args_.plan = scratch.take<MissPlan>(1);
  args_.cached_jobs = scratch.take<ExpertJob>(args_.pairs());
  args_.pulled_jobs = scratch.take<ExpertJob>(args_.most_pulled_jobs());

  const std::size_t places = ExpertJob::place_of(op.rows, 0), rows = op.rows, width = op.shared.down.rows;
  const int routed = op.bank.shape.gate.rows, shared = op.shared.gate.rows;
  auto* both = scratch.take<float>(places * 2 * routed);
  args_.routed = {both, both + routed, 2 * routed, scratch.take<float>(places * width)};
  args_.shared = {scratch.take<float>(rows * shared), scratch.take<float>(rows * shared), shared,
                  scratch.take<float>(rows * width)};
}

void ExpertProducts::plan(const Routing* routing, const ExpertSources& sources) {
  const Experts& op = args_.op;
  std::vector<Projection> parts{{op.shared.gate, args_.shared.gates}, {op.shared.up, args_.shared.ups}};
  if (routing != nullptr) {
    require(routing->scoring.input == op.input && routing->scoring.count + 2 <= kMaxProjections,
            "a router can share a launch with the shared expert");
    parts.insert(parts.end(), routing->scoring.parts, routing->scoring.parts + routing->scoring.count);
  }
  std::vector<Projection> readers = parts;
  readers.insert(readers.end(), {{op.bank.shape.gate, nullptr}, {op.bank.shape.up, nullptr}});
  input_ = products_.operand(op.input, op.rows, readers);
  products_.project_narrow(input_, op.rows, parts);
  const NarrowExpertsArgs& common = args_;
  queue_.launch(kPlanExperts.with_warps(std::max(op.rows, 4)), {1}, sizeof(PlanShared),
                {common, routing != nullptr ? routing->picking : RouteRows{}, sources.slots, sources.needed_ranks});
}

ExpertProducts::Section ExpertProducts::hidden(Work work, const Matrix& matrix, float* out, int shared_bytes) const {
  Tiling tiling = make_tiling(products_.weights(matrix),
                              {.rows = 2 * args_.job_rows, .warps = kProductWarps, .shared_bytes = shared_bytes});
  tiling.input = input_.rows_for(matrix);
  return {.work = work, .tiling = tiling, .out = out, .out_stride = args_.routed.hidden_stride};
}

ExpertProducts::Section ExpertProducts::down(Work work) const {
  const bool shared = work == Work::kShared;
  const Matrix matrix = shared ? args_.op.shared.down : args_.op.bank.shape.as_offsets().down;
  return {.work = work,
          .down = 1,
          .prefetches = work != Work::kPulled ? 1 : 0,
          .tiling = make_tiling(products_.weights(matrix),
                                {.rows = 2 * args_.job_rows, .warps = kProductWarps, .shared_bytes = shares_.small}),
          .out = shared ? args_.shared.outputs : args_.routed.outputs,
          .out_stride = matrix.rows};
}

/// The last section takes the multiprocessors that the others leave.
int ExpertProducts::blocks_of(const Section& section, bool pulls) const {
  const int units = queue_.card().compute_units;
  if (section.work == Work::kPost || section.work == Work::kAwaitHost) return 1;
  if (section.work == Work::kPull) return pulls ? kPullBlocks : 0;
  if (section.work == Work::kPulled) return pulls ? std::max(args_.most_pulled_jobs(), units / 4) : 0;
  // Neighbouring tokens share experts: four have about 26 among them, and sixteen about 64.
  const double usual_jobs = args_.op.used * std::pow(args_.op.rows, 2.0 / 3) + args_.row_groups;
  return args_.row_groups * static_cast<int>(std::ceil(1.2 * units / usual_jobs));
}

void ExpertProducts::launch(const std::vector<Section>& sections, bool follows_plan) {
  const int units = queue_.card().compute_units;
  const int most_of_last = sections.back().work == Work::kCached ? args_.pairs() : args_.most_pulled_jobs();
  args_.follows_plan = follows_plan ? 1 : 0;
  args_.section_count = static_cast<int>(sections.size());
  std::ranges::copy(sections, args_.sections);
  int blocks = 0, shared_bytes = 0;
  for (const bool pulls : {false, true}) {
    int32_t* first = args_.first_blocks[pulls ? 1 : 0];
    first[0] = 0;
    for (const Section& section : std::span(sections).first(sections.size() - 1)) {
      first[1] = first[0] + blocks_of(section, pulls);
      ++first;
    }
    first[1] = std::max(units, first[0] + ceil_div(units, 2));
    blocks = std::max({blocks, first[1], first[0] + most_of_last});
  }
  for (const Section& section : sections) shared_bytes = std::max(shared_bytes, section.tiling.end_of_shared());
  queue_.launch(kExpertProduct, {blocks}, follows_plan ? shares_.of_large(shared_bytes) : shared_bytes, args_);
}

void ExpertProducts::finish() {
  launch({{Work::kAwaitHost}, down(Work::kPulled)}, false);
  const int blocks = ceil_div(args_.op.shared.down.rows, 4 * kSumNarrowExperts.threads);
  queue_.launch<NarrowExpertsArgs>(kSumNarrowExperts, {blocks, args_.op.rows}, 0, args_);
}

}  // namespace varve::gpu
