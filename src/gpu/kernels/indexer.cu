// The indexer's keys and scores. indexer_pick.cu chooses among them.

#include "gpu/kernels/indexer.h"
#include "gpu/kernels/rotated_head.h"
#include "gpu/kernels/token_run.h"
#include "ops/page_stub.h"

namespace varve::gpu {
namespace {

/// The raw keys and rotary rows of a segment's tokens, counted from its first. Tokens -3 to -1 are in its state.
class IndexHistory {
 public:
  VARVE_DEVICE IndexHistory(const SelectBlocks& op, const Segment& segment)
      : rotary_dims_(op.batch.rotary_dims),
        state_(reinterpret_cast<const float*>(segment.state_in + op.state_offset)),
        keys_(op.raw_keys + segment.first_row * kIndexHeadSize),
        rotary_(op.batch.rotary + segment.first_row * rotary_dims_) {}

  VARVE_DEVICE const float* key(int token) const {
    return token < 0 ? remembered(token) : keys_ + token * kIndexHeadSize;
  }
  VARVE_DEVICE const float* rotary(int token) const {
    return token < 0 ? remembered(token) + kIndexHeadSize : rotary_ + token * rotary_dims_;
  }

 private:
  VARVE_DEVICE const float* remembered(int token) const {
    return state_ + (kBlockTokens - 1 + token) * (kIndexHeadSize + rotary_dims_);
  }

  int rotary_dims_;
  const float* state_;
  const float* keys_;
  const float* rotary_;
};

VARVE_DEVICE void store_block_key(const SelectBlocks& op, const Segment& segment, int block) {
  const IndexHistory history(op, segment);
  const int first = block * kBlockTokens - segment.start;
  const auto mean = [&](int index) {
    FourFloats sum = {};
    VARVE_UNROLL
    for (int token = 0; token < kBlockTokens; ++token) {
      const FourFloats raw = load_floats(history.key(first + token) + index);
      VARVE_UNROLL
      for (int i = 0; i < 4; ++i) sum.v[i] += raw.v[i] * (1.0f / kBlockTokens);
    }
    return sum;
  };
  RotatedHead<kIndexHeadSize> key;
  key.load(mean, op.key_norm, history.rotary(first), op.batch.rotary_dims);
  Half* keys = reinterpret_cast<Half*>(segment.pages[block / kPageBlocks] + op.kv.block_keys());
  key.store(keys + block % kPageBlocks * kIndexHeadSize, op.epsilon);
}

VARVE_DEVICE void store_index_state(const SelectBlocks& op, const Segment& segment) {
  constexpr int kKept = kBlockTokens - 1;
  const IndexHistory history(op, segment);
  const int index = 4 * lane_index();
  const bool has_angles = index < op.batch.rotary_dims;
  FourFloats keys[kKept];
  FourFloats angles[kKept];
  VARVE_UNROLL
  for (int i = 0; i < kKept; ++i) {
    keys[i] = load_floats(history.key(segment.rows - kKept + i) + index);
    angles[i] = load_floats(history.rotary(segment.rows - kKept + i) + (has_angles ? index : 0));
  }
  float* state = reinterpret_cast<float*>(segment.state_out + op.state_offset) + index;
  VARVE_UNROLL
  for (int i = 0; i < kKept; ++i, state += kIndexHeadSize + op.batch.rotary_dims) {
    *reinterpret_cast<FourFloats*>(state) = keys[i];
    if (has_angles) *reinterpret_cast<FourFloats*>(state + kIndexHeadSize) = angles[i];
  }
}

constexpr int kPieceHalves = 8;  // in one copy
constexpr int kIndexPieces = kIndexHeadSize / kPieceHalves;

VARVE_DEVICE const Half* block_keys_in(const ScoreArgs& args, const uint8_t* page) {
  if (is_stub(page)) return reinterpret_cast<const StubPart*>(page + args.stub_offset)->block_keys[0];
  return reinterpret_cast<const Half*>(page + args.op.kv.block_keys());
}

/// Entries past the sequence's end come too. Each reaches only its own column of scores, which becomes zeros.
VARVE_DEVICE void fetch_block_keys(ScoreShared& shared, const Half* keys) {
  VARVE_UNROLL
  for (int i = 0; i < kPageBlocks * kIndexPieces / kWarpLanes; ++i) {
    const int piece = i * kWarpLanes + lane_index();
    copy_async_16(&shared.keys[warp_index()][piece / kIndexPieces][piece % kIndexPieces * kPieceHalves],
                  keys + piece * kPieceHalves);
  }
}

/// One run reads each page once, from memory, so that had better begin while the queries are still being made.
VARVE_DEVICE void prefetch_block_keys(const ScoreArgs& args, const TokenRun& run, int page, int pages) {
  if (page >= pages) return;
  prefetch_to_cache(block_keys_in(args, load_constant(run.pages + page)), sizeof(Half) * kPageBlocks * kIndexHeadSize);
}

VARVE_DEVICE void fetch_index_queries(ScoreShared& shared, const ScoreArgs& args, const TokenRun& run) {
  static_assert(kScoreBlocks.threads == kScoreTokens * kIndexPieces);
  const int token = thread_index() / kIndexPieces;
  const int column = thread_index() % kIndexPieces * kPieceHalves;
  const bool scored = token < run.rows && whole_blocks(run.first_position + token) > args.op.budget;
  const Half* queries = args.queries + (scored ? run.first_row + token : 0) * args.op.heads * kIndexHeadSize + column;
  for (int head = 0; head < args.op.heads; ++head) {
    copy_async_16(&shared.queries[head][token][column], queries + head * kIndexHeadSize, scored);
  }
}

/// Two lanes take each token's scores of a page, whichever lanes the card's layout gave them to.
VARVE_DEVICE void store_scores(ScoreShared& shared, const ScoreArgs& args, const TokenRun& run, int page,
                               const Accumulator& scores) {
  auto& tile = shared.scores[warp_index()];
  VARVE_UNROLL
  for (int j = 0; j < 8; ++j) tile[accumulator_row(j)][accumulator_column(j)] = scores.v[j];
  warp_barrier();

  const int token = lane_index() / 2;
  const int count = whole_blocks(run.first_position + token) - page * kPageBlocks;
  const size_t row_page =
      static_cast<size_t>(run.first_row - args.first_row + token) * (args.stride / kPageBlocks) + page;
  float best = 0.0f;
  VARVE_UNROLL
  for (int half = 0; half < 2; ++half) {
    const int column = 8 * half + lane_index() % 2 * 4;
    FourFloats four = load_floats(&tile[token][column]);
    VARVE_UNROLL
    for (int i = 0; i < 4; ++i) {
      four.v[i] = column + i < count ? four.v[i] : 0.0f;
      best = maximum(best, four.v[i]);
    }
    if (token < run.rows) *reinterpret_cast<FourFloats*>(args.scores + row_page * kPageBlocks + column) = four;
  }
  best = lanes_max<2>(best);
  if (token < run.rows && lane_index() % 2 == 0) args.page_bests[row_page] = best;
}

}  // namespace

VARVE_KERNEL(prepare_index, kPrepareIndex) {
  release_next();
  const SelectBlocks& op = args.op;
  const int row = block_x();
  const TokenRun token = single_token(op.batch, row);
  await_previous();

  const Segment segment = *token.segment;
  const int blocks = whole_blocks(token.first_position);
  const int head = warp_index() - 2;
  if (warp_index() == 0) {
    if ((token.first_position + 1) % kBlockTokens == 0) store_block_key(op, segment, blocks - 1);
  } else if (warp_index() == 1) {
    if (row + 1 == segment.first_row + segment.rows) store_index_state(op, segment);
  } else if (op.blocks == nullptr) {
    return;
  } else if (blocks <= op.budget) {
    for (int i = head * kWarpLanes + lane_index(); i < op.budget; i += kMaxIndexHeads * kWarpLanes) {
      op.blocks[row * op.budget + i] = i < blocks ? i : -1;
    }
  } else if (head < op.heads) {
    const int offset = (row * op.heads + head) * kIndexHeadSize;
    RotatedHead<kIndexHeadSize> query;
    query.load(PlainHead{op.queries + offset}, op.query_norm, op.batch.rotary + row * op.batch.rotary_dims,
               op.batch.rotary_dims);
    query.store(args.queries + offset, op.epsilon);
  }
}

// A page's block keys are one tile. Each head has its own tile of queries, so heads are summed lane by lane.
VARVE_KERNEL(score_blocks, kScoreBlocks) {
  release_next();
  const SelectBlocks& op = args.op;
  const TokenRun run = find_run(op.batch, args.first_row, args.end_row, kScoreTokens, block_y());
  const int blocks = whole_blocks(run.first_position + run.rows - 1);
  const int pages = ceil_div(blocks, kPageBlocks);
  if (blocks <= op.budget || block_x() * kScoreWarps >= pages) {
    return block_x() == 0 ? await_previous() : leave_without_waiting();
  }

  ScoreShared& shared = *shared_memory<ScoreShared>();
  const int page_step = grid_x() * kScoreWarps;
  const auto address_of = [&](int page) { return load_constant(run.pages + minimum(page, pages - 1)); };
  int page = block_x() * kScoreWarps + warp_index();
  const uint8_t* first_page = address_of(page);
  const uint8_t* next_page = address_of(page + page_step);
  if (grid_y() == 1) prefetch_block_keys(args, run, page + lane_index() * page_step, pages);
  await_previous();

  fetch_index_queries(shared, args, run);
  if (page < pages) fetch_block_keys(shared, block_keys_in(args, first_page));
  commit_copies();
  wait_copies<0>();
  block_barrier();

  constexpr int kSlices = kIndexHeadSize / 16;
  for (; page < pages; page += page_step) {
    // Once the keys are in registers, the next page can take their place.
    FragmentB keys[kSlices];
    VARVE_UNROLL
    for (int k = 0; k < kSlices; ++k) keys[k] = load_b(&shared.keys[warp_index()][0][16 * k], ScoreShared::kStride);
    warp_barrier();
    if (page + page_step < pages) fetch_block_keys(shared, block_keys_in(args, next_page));
    commit_copies();
    next_page = address_of(page + 2 * page_step);

    Accumulator total = {};
    for (int head = 0; head < op.heads; ++head) {
      Accumulator product = {};
      VARVE_UNROLL
      for (int k = 0; k < kSlices; ++k) {
        multiply_add(product, load_a(&shared.queries[head][0][16 * k], ScoreShared::kStride), keys[k]);
      }
      VARVE_UNROLL
      for (int j = 0; j < 8; ++j) total.v[j] += maximum(product.v[j], 0.0f);
    }
    store_scores(shared, args, run, page, total);
    wait_copies<0>();
    warp_barrier();
  }
}

}  // namespace varve::gpu
