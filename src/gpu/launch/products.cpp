#include "gpu/launch/products.h"

#include <algorithm>
#include <vector>

#include "format/pack.h"
#include "gpu/launch/tiling.h"

namespace varve::gpu {
namespace {

const Kernel<MatmulArgs>& matmul_kernel(WeightType type) {
  switch (type) {
#define VARVE_CASE(name, ...) \
  case WeightType::name:      \
    return kMatmul##name;
    VARVE_FORMATS(VARVE_CASE)
#undef VARVE_CASE
  }
  broken_invariant("every format has a kernel", std::source_location::current());
}

bool is_of_quantised(const Projection& part) { return is_quantised(part.weights.type); }

/// Of a block's shared memory.
int input_share(const CardInfo& card) { return static_cast<int>(card.max_shared_bytes * 5 / 12); }

/// The columns that a launch takes: all of them, unless that much input would crowd the weights out of shared memory.
int piece_columns(std::span<const Projection> parts, int rows, const CardInfo& card) {
  constexpr int kUnit = 256;  // whole blocks of every format
  // With several quads the warps' posts are larger, which matters on a card with 64 KiB.
  const int most_float_bytes = rows > kQuadRows ? std::min(40 * 1024, input_share(card)) : 40 * 1024;
  const int columns = parts.front().weights.columns;
  int pieces = 1;
  for (const Projection& part : parts) {
    const int most_bytes = is_of_quantised(part) ? 30 * 1024 : most_float_bytes;
    const int bytes = held_rows(std::min(rows, kQuadRows)) * input_bytes(part.weights.type, columns);
    pieces = std::max(pieces, ceil_div(bytes, most_bytes));
  }
  return pieces == 1 ? columns : round_up(ceil_div(columns, pieces), kUnit);
}

/// Blocks of several quads cannot overlap with the launches around them, which costs a short one more than it saves.
int most_quads_for(std::span<const Projection> parts, int rows, const CardInfo& card) {
  int tiles = 0;
  for (const Projection& part : parts) tiles += part.weights.tiles();
  const bool is_short = rows <= 3 * kQuadRows && 2 * tiles <= 3 * card.compute_units;
  return is_short && SharedShares(card).overlap ? 1 : kMostQuads;
}

/// The input rows that a block takes of a part: several quads if it has to unpack, and they leave room for the weights.
int block_rows(const Matrix& matrix, int rows, int most_quads, const CardInfo& card) {
  const int fitting = input_share(card) / (kQuadRows * input_bytes(matrix.type, matrix.columns));
  const int quads = is_quantised(matrix.type) ? std::clamp(fitting, 1, most_quads) : 1;
  return ceil_div(rows, ceil_div(rows, quads * kQuadRows));
}

/// Of a block, in bytes. Unpacking a quantised weight takes about as long as reading a third of a byte, and so does
/// multiplying it with each further quad.
double tile_cost(const ProjectArgs::Part& part) {
  const Matrix& matrix = part.tiling.weights.matrix;
  const int quads = is_quantised(matrix.type) ? ceil_div(part.block_rows, kQuadRows) : 0;
  return matrix.tile_bytes + quads * kTileRows * matrix.columns / 3.0;
}

/// Gives each part's blocks as few tiles as let `most_blocks` have them all. Returns how many that takes.
int share_tiles(std::span<ProjectArgs::Part> parts, int most_blocks) {
  const auto tiles_of = [](const ProjectArgs::Part& part) { return part.tiling.weights.matrix.tiles(); };
  double cost = 0;
  int fewest_blocks = 0;
  for (const ProjectArgs::Part& part : parts) {
    cost += tiles_of(part) * part.row_groups * tile_cost(part);
    fewest_blocks += part.row_groups;
  }
  for (double share = cost / most_blocks;; share *= 1.02) {
    int blocks = 0;
    for (ProjectArgs::Part& part : parts) {
      part.first_block = blocks;
      part.tiles = std::max(static_cast<int>(share / tile_cost(part)), 1);
      blocks += ceil_div(tiles_of(part), part.tiles) * part.row_groups;
    }
    if (blocks <= std::max(most_blocks, fewest_blocks)) return blocks;
  }
}

int panels_of(int strips) { return ceil_div(strips, kPanelStrips); }

int slice_groups(const Matrix& matrix, int slices) { return round_up(ceil_div(matrix.groups(), slices), kSpanGroups); }

/// A block's start costs as much as several steps, so it takes several short panels if there are blocks to spare.
int panels_per_block(int panels, int row_blocks, int groups, const CardInfo& card) {
  constexpr int kEnoughSteps = 160, kBlocksPerUnit = 6;
  if (groups < kLeastPanelGroups) return 1;
  const int spare = panels * row_blocks / (kBlocksPerUnit * card.compute_units);
  const int most = std::clamp(std::min(kEnoughSteps / groups, spare), 1, panels);
  return ceil_div(panels, ceil_div(panels, most));
}

}  // namespace

Products::Products(Queue& queue) : queue_(queue) {
  Driver& driver = queue.driver();
  for (const WeightTypeInfo& info : kWeightTypes) {
    const std::span<const uint32_t> words = codebook_of(info.type);
    if (words.empty()) continue;
    uint8_t* on_card = driver.allocate(words.size_bytes());
    driver.copy(on_card, words.data(), words.size_bytes(), queue.stream());
    codebooks_[info.type] = {reinterpret_cast<const uint32_t*>(on_card), static_cast<int32_t>(words.size())};
  }
  driver.synchronize(queue.stream());  // kernels read codebooks before they wait for anything
}

Codebook Products::codebook(const Matrix& matrix) const {
  const auto found = codebooks_.find(matrix.type);
  return found != codebooks_.end() ? found->second : Codebook{};
}

void Products::project(const Project& op) {
  const Arena::Scope scope(queue_.scratch());
  const std::span parts(op.parts, op.count);
  if (op.rows <= kNarrowRows) return project_narrow(operand(op.input, op.rows, parts), op.rows, parts);
  project_wide(op, as_halves(op.input, op.rows, parts.front().weights.columns));
}

void Products::project_wide(const Project& op, const HalfRows& input) {
  std::vector<MatmulArgs::Part> parts;
  for (const Projection& part : std::span(op.parts, op.count)) parts.push_back({part.weights, part.out});
  matmul(input, {op.rows}, parts);
}

Operand Products::operand(const float* input, int rows, std::span<const Projection> parts) {
  const int width = parts.front().weights.columns;
  // Taken in any case, so that a pass needs the same scratch whatever has come between its ops.
  const Int8Rows own{queue_.scratch().take<Int8Pair>(static_cast<size_t>(rows) * Int8Rows::pairs_in(width)), width};
  const Int8Rows copy = queue_.int8_copy().find(input, rows, width);
  if (copy.pairs != nullptr || std::ranges::none_of(parts, is_of_quantised)) return {input, copy};
  queue_.launch(kToInt8, {ceil_div(width, 4 * kToInt8.threads), rows}, 0, {input, own});
  return {input, own};
}

void Products::project_narrow(const Operand& input, int rows, std::span<const Projection> parts) {
  const int columns = parts.front().weights.columns, piece = piece_columns(parts, rows, queue_.card());
  for (int first = 0; first < columns; first += piece) {
    project_columns(input, rows, parts, first, std::min(piece, columns - first));
  }
}

void Products::project_columns(const Operand& input, int rows, std::span<const Projection> parts, int first,
                               int columns) {
  const CardInfo& card = queue_.card();
  const SharedShares shares(card);
  const int most_quads = most_quads_for(parts, rows, card);
  const auto rows_of = [&](const Projection& part) {
    return block_rows(some_columns(part.weights, first, columns), rows, most_quads, card);
  };
  const bool many = std::ranges::any_of(parts, [&](const Projection& part) { return rows_of(part) > kQuadRows; });
  ProjectArgs args{.rows = rows, .adds = first > 0 ? 1 : 0};
  int shared_bytes = 0;
  for (const Projection& part : parts) {
    const Matrix matrix = some_columns(part.weights, first, columns);
    const int own_rows = rows_of(part);
    const TilingWish few_rows{.rows = own_rows, .warps = kProductWarps, .shared_bytes = shares.large};
    const TilingWish many_rows{.rows = round_up(own_rows, kQuadRows),
                               .warps = kProductWarps,
                               .shared_bytes = static_cast<int>(card.max_shared_bytes),
                               .post_bytes = sizeof(WarpPost<kMostQuads>)};
    Tiling tiling = make_tiling(weights(matrix), many ? many_rows : few_rows);
    tiling.input = input.rows_for(matrix, first);
    args.parts[args.count++] = {
        .tiling = tiling, .out = part.out, .block_rows = own_rows, .row_groups = ceil_div(rows, own_rows)};
    shared_bytes = std::max(shared_bytes, tiling.end_of_shared());
  }
  const int blocks = share_tiles(std::span(args.parts, args.count), card.compute_units);
  queue_.launch(many ? kProjectMany : kProject, {blocks}, std::max(shares.of_large(shared_bytes), shared_bytes), args);
}

HalfRows Products::take_half_rows(int rows, int width) {
  Arena& scratch = queue_.scratch();
  return {scratch.take<Half>(static_cast<size_t>(rows) * width), scratch.take<float>(rows)};
}

void Products::to_halves(const float* input, int rows, int width, const HalfRows& out) {
  constexpr int kLongRow = 4096;
  const ToHalvesArgs args{rows, width, input, out};
  if (width >= kLongRow) return queue_.launch(kLongToHalves, {rows}, kRowWarps * sizeof(float), args);
  queue_.launch(kToHalves, {ceil_div(rows, kRowWarps)}, 0, args);
}

HalfRows Products::as_halves(const float* input, int rows, int width) {
  const HalfRows out = take_half_rows(rows, width);
  to_halves(input, rows, width, out);
  return out;
}

int Products::slices_for(int rows, const Matrix& matrix) const {
  constexpr int kMostSlices = 20;
  const int blocks = panels_of(ceil_div(matrix.rows, kStripRows)) * ceil_div(rows, kMatmulRows);
  const int wanted = std::clamp(queue_.card().compute_units / blocks, 1, kMostSlices);
  return ceil_div(matrix.groups(), slice_groups(matrix, wanted));
}

void Products::matmul(const HalfRows& input, const Rows& rows, std::span<const MatmulArgs::Part> parts, int slices) {
  const CardInfo& card = queue_.card();
  for (const WeightTypeInfo& info : kWeightTypes) {
    MatmulArgs args{input, rows.input_rows, rows.runs.data(), rows.rows};
    int strips = 0;
    for (const MatmulArgs::Part& part : parts) {
      if (part.matrix.type != info.type || part.matrix.rows == 0) continue;
      args.parts[args.count++] = part;
      strips += ceil_div(part.matrix.rows, kStripRows);
    }
    if (strips == 0) continue;
    const Matrix& matrix = args.parts[0].matrix;
    const int panels = panels_of(strips);
    const bool few_blocks = panels * slices * ceil_div(rows.rows, kMatmulRows / 2) <= card.compute_units;
    args.block_rows = few_blocks ? kMatmulRows / 2 : kMatmulRows;
    const int row_blocks =
        rows.runs.empty() ? ceil_div(rows.rows, args.block_rows) : static_cast<int>(rows.runs.size());
    args.panels = slices > 1 ? 1 : panels_per_block(panels, row_blocks, matrix.groups(), card);
    args.slice_groups = slice_groups(matrix, slices);
    args.codebook = codebook(matrix);
    queue_.launch(matmul_kernel(info.type), {ceil_div(panels, args.panels), row_blocks, slices}, sizeof(MatmulShared),
                  args);
  }
}

}  // namespace varve::gpu
