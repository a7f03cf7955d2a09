#include "gpu/kernels/misses.h"
#include "gpu/kernels/tile_product.h"

namespace varve::gpu {
namespace {

using Work = NarrowExpertsArgs::Work;

/// The pairs that a block computes together, so that an expert is read once for all its rows.
class Job {
 public:
  VARVE_DEVICE void add(int row, int pair) { packed_ |= static_cast<uint64_t>(pair << 4 | row) << (16 * count_++); }
  VARVE_DEVICE int count() const { return count_; }
  VARVE_DEVICE int row(int index) const { return static_cast<int>(packed_ >> (16 * index)) & 0xf; }
  VARVE_DEVICE int pair(int index) const { return static_cast<int>(packed_ >> (16 * index + 4)) & 0xfff; }

 private:
  static_assert(kMaxRows <= 16 && kMatvecRows <= 4);
  uint64_t packed_ = 0;  // an array indexed at run time would leave the registers
  int count_ = 0;
};

/// The rows that use an expert. A whole warp finds them, a lane a row.
class Users {
 public:
  VARVE_DEVICE Users(const Experts& op, int expert) {
    const int first = minimum(lane_index(), op.rows - 1) * op.used;
    VARVE_UNROLL
    for (int rank = 0; rank < kMaxExpertsUsed; ++rank) {
      if (rank < op.used && op.routes[first + rank].expert == expert) own_pair_ = first + rank;
    }
    rows_ = ballot(own_pair_ >= 0 && lane_index() < op.rows);
  }

  VARVE_DEVICE int before(int row) const { return popcount(rows_ & ((1u << row) - 1)); }

  /// Up to kRows of them, after the first `skipped`.
  template <int kRows>
  VARVE_DEVICE Job job(int skipped) const {
    uint32_t left = rows_;
    for (int i = 0; i < skipped; ++i) left &= left - 1;
    Job job;
    for (; left != 0 && job.count() < kRows; left &= left - 1) {
      job.add(first_set_bit(left), shuffle(own_pair_, first_set_bit(left)));
    }
    return job;
  }

 private:
  int own_pair_ = -1;
  uint32_t rows_;
};

/// Finds a job's rows, of which there may be none, and for a routed expert its record.
template <int kRows>
VARVE_DEVICE Job find_job(const NarrowExpertsArgs& args, Work work, int index, const uint8_t*& record) {
  const Experts& op = args.op;
  Job job;
  if (work == Work::kShared) {
    for (int row = index * kRows; row < minimum((index + 1) * kRows, op.rows); ++row) {
      job.add(row, args.routed_pairs() + row);
    }
    return job;
  }

  await_previous();
  if (work == Work::kPulled) {
    const int landing = index % kMaxPulls;
    if (landing >= args.plan->pulls) return job;
    record = args.landings->slots[landing];
    return Users(op, args.plan->pulled[landing]).job<kRows>(index / kMaxPulls * kRows);
  }

  const int expert = op.routes[index].expert;
  record = args.slots[expert];
  if constexpr (kRows == 1) {
    if (record != nullptr) job.add(0, index);
    return job;
  } else {
    // Of the pairs that share an expert, every kRows-th leads a job.
    const Users users(op, expert);
    const int earlier = users.before(index / op.used);
    return record != nullptr && earlier % kRows == 0 ? users.job<kRows>(earlier) : job;
  }
}

template <int kRows>
VARVE_DEVICE void expert_product(const NarrowExpertsArgs& args) {
  release_next();
  int index = 0;
  while (index + 1 < args.section_count && block_x() >= args.sections[index + 1].first_block) ++index;
  const NarrowExpertsArgs::Section& section = args.sections[index];
  const int block = block_x() - section.first_block;
  const bool down = section.down != 0;

  if (section.work == Work::kPull) {
    await_previous();
    if (down) return pull(args, *args.plan, true, block, section.blocks);
    const MissPlan& plan = plan_misses(args);
    if (block == 0) return post(args, plan);
    return pull(args, plan, false, block - 1, section.blocks - 1);
  }

  const int matrix_index = block / section.blocks, part = down ? 0 : matrix_index % 2;
  const uint8_t* record = nullptr;
  const Job job = find_job<kRows>(args, section.work, down ? matrix_index : matrix_index / 2, record);
  if (job.count() == 0) return;
  Weights weights = section.weights[part];
  if (record != nullptr) weights.matrix.data = record + reinterpret_cast<size_t>(weights.matrix.data);

  const Matrix& matrix = weights.matrix;
  const TileShare share = TileShare::whole_rows(matrix, block - matrix_index * section.blocks, section.tile_shift);
  const auto hidden = [&](int row, int half) { return args.hidden + (2 * job.pair(row) + half) * args.hidden_stride; };
  const TileProduct<kRows> product(weights, share, job.count(), [&](int row, int column) {
    return down ? silu(load4(hidden(row, 0) + column)) * load4(hidden(row, 1) + column)
                : load4(args.op.input + job.row(row) * matrix.columns + column);
  });
  product.store(matrix, share,
                [&](int row) { return down ? args.outputs + job.pair(row) * matrix.rows : hidden(row, part); });
}

}  // namespace

VARVE_KERNEL(expert_product_one, kExpertProduct.one) { expert_product<1>(args); }
VARVE_KERNEL(expert_product_few, kExpertProduct.few) { expert_product<kMatvecRows>(args); }

}  // namespace varve::gpu
