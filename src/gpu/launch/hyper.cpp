#include "gpu/launch/hyper.h"

#include <algorithm>
#include <array>
#include <optional>

#include "gpu/kernels/hyper.h"
#include "gpu/kernels/hyper_wide.h"
#include "gpu/launch/tiling.h"

namespace varve::gpu {
namespace {

/// Cuts the streams into slices, and returns the width of their windows.
int cut_slices(HyperDownArgs& args, int block_columns) {
  constexpr int kSlices = HyperArgs::kSlicesPerStream;
  const int width = args.op.residual.width, groups = width / kGroupWeights;
  const std::span slices(args.columns, args.slices());
  int window_columns = block_columns;
  for (int i = 0; i < args.slices(); ++i) {
    const int start = i / kSlices * width;
    HyperDownArgs::Slice& slice = slices[i];
    slice.first = groups * (i % kSlices) / kSlices * kGroupWeights;
    slice.end = groups * (i % kSlices + 1) / kSlices * kGroupWeights;
    slice.window = (start + slice.first) / block_columns * block_columns;
    window_columns = std::max(window_columns, round_up(start + slice.end, block_columns) - slice.window);
  }
  for (HyperDownArgs::Slice& slice : slices) {
    slice.window = std::min(slice.window, args.op.weights.down.columns - window_columns);
  }
  return window_columns;
}

void narrow_down(Products& products, const HyperArgs& common) {
  Queue& queue = products.queue();
  const HyperWeights& weights = common.op.weights;
  const Matrix matrices[] = {weights.down, weights.inject.rows > 0 ? weights.inject : weights.down};
  HyperDownArgs args{common};
  const int columns = cut_slices(args, std::max({kGroupWeights, info_of(matrices[0].type).block_weights,
                                                 info_of(matrices[1].type).block_weights}));
  const int row_groups = ceil_div(common.op.residual.rows, kQuadRows);
  args.tiles = row_groups;  // so that there are about as many blocks for any number of rows
  args.down_blocks = ceil_div(weights.down.tiles(), args.tiles);
  int shared_bytes = 0;
  bool bf16 = true;
  for (int i = 0; i < 2; ++i) {
    args.tilings[i] = make_tiling(
        products.weights(some_columns(matrices[i], 0, columns)),
        {.rows = kQuadRows, .warps = HyperDownArgs::kWarps, .shared_bytes = SharedShares(queue.card()).small});
    args.group_bytes[i] = group_bytes(matrices[i].type);
    shared_bytes = std::max(shared_bytes, args.tilings[i].end_of_shared());
    bf16 &= matrices[i].type == WeightType::BF16;
  }
  const int blocks = args.down_blocks + (weights.inject.rows > 0 ? 1 : 0) + 1;
  queue.launch(bf16 ? kHyperDown.bf16 : kHyperDown.any, {blocks, args.slices(), row_groups}, shared_bytes, args);
}

void narrow_up(Products& products, const HyperArgs& common) {
  Queue& queue = products.queue();
  const HyperRead& op = common.op;
  const int rows = op.residual.rows, width = op.residual.width;
  constexpr int kGateBytes = sizeof(HyperUpArgs::Gates);
  const Tiling tiling =
      make_tiling(products.weights(op.weights.up), {.rows = std::min(rows, kQuadRows),
                                                    .warps = HyperUpArgs::kWarps,
                                                    .shared_bytes = SharedShares(queue.card()).small - kGateBytes,
                                                    .warp_step = kMaxStreams});
  queue.launch(op.weights.up.type == WeightType::BF16 ? kHyperUp.bf16 : kHyperUp.any,
               {width / kGroupWeights + 1, ceil_div(rows, kQuadRows)}, tiling.end_of_shared() + kGateBytes,
               {common, tiling, queue.int8_copy().promise(op.out, rows, width)});
}

template <class Args>
Args with_partials(Arena& scratch, const HyperRead& op) {
  Args args{};
  args.op = op;
  args.partials = scratch.take<float>(static_cast<size_t>(op.residual.rows) * args.slices() * args.partial_floats());
  return args;
}

void narrow_read(Products& products, const HyperRead& op) {
  const auto args = with_partials<HyperArgs>(products.queue().scratch(), op);
  narrow_down(products, args);
  narrow_up(products, args);
}

struct ManyTilings {
  Tiling down, inject, up;
};

/// None if the read is better made a quad at a time, as with 64 KiB of shared memory, which the inputs would mostly
/// fill.
std::optional<ManyTilings> tilings_for_many(Products& products, const HyperRead& op) {
  constexpr int kSlices = ManyHyperArgs::kSlicesPerStream, kLeastWarps = ManyHyperArgs::kWarps / 2;
  constexpr int kMostRowsByQuads = 3 * kQuadRows;  // for so few, the third launch costs what it saves
  const HyperWeights& weights = op.weights;
  const int rows = op.residual.rows, width = op.residual.width;
  Matrix inject = weights.inject.rows > 0 ? weights.inject : weights.down;  // without one, its block only sums squares
  inject.rows = weights.inject.rows;
  const bool bf16 =
      weights.down.type == WeightType::BF16 && inject.type == WeightType::BF16 && weights.up.type == WeightType::BF16;
  if (rows <= kMostRowsByQuads || !bf16 || width % (kSlices * kGroupWeights) != 0) return std::nullopt;

  const SharedShares shares(products.queue().card());
  const auto fit = [&](const Matrix& matrix, int shared_bytes, int warp_step) {
    return fit_tiling(products.weights(matrix),
                      {rows, ManyHyperArgs::kWarps, shared_bytes, warp_step, sizeof(WarpPost<kMostQuads>)});
  };
  const ManyTilings tilings{fit(some_columns(weights.down, 0, width / kSlices), shares.small, 1),
                            fit(some_columns(inject, 0, width / kSlices), shares.small, 1),
                            fit(weights.up, shares.large - int{sizeof(ManyHyperUpArgs::Gates)}, kMaxStreams)};
  if (std::min(tilings.down.warps, tilings.up.warps) < kLeastWarps) return std::nullopt;
  return tilings;
}

void many_read(Products& products, const HyperRead& op, ManyTilings tilings) {
  Queue& queue = products.queue();
  const int rows = op.residual.rows, width = op.residual.width, rank = op.weights.down.rows;
  auto args = with_partials<ManyHyperArgs>(queue.scratch(), op);
  args.activated = queue.scratch().take<float>(static_cast<size_t>(rows) * rank);
  args.inverse_rms = queue.scratch().take<float>(static_cast<size_t>(rows) * kMaxStreams);

  const int tiles = op.weights.down.tiles();
  const int block_tiles = ceil_div(tiles, std::max(queue.card().compute_units / args.slices(), 3));
  queue.launch(kHyperDownMany, {ceil_div(tiles, block_tiles) + 1, args.slices()}, tilings.down.end_of_shared(),
               {args, {tilings.down, tilings.inject}, block_tiles});

  queue.launch(kHyperActivate, {ceil_div(rank + kMaxStreams, kHyperActivate.threads), rows}, 0, args);

  tilings.up.input = {reinterpret_cast<const uint8_t*>(args.activated), tilings.up.input_bytes};
  const int needed = tilings.up.end_of_shared() + int{sizeof(ManyHyperUpArgs::Gates)};
  queue.launch(kHyperUpMany, {width / kGroupWeights}, SharedShares(queue.card()).of_large(needed),
               {args, tilings.up, queue.int8_copy().promise(op.out, rows, width)});
}

void wide_read(Products& products, const HyperRead& op) {
  Queue& queue = products.queue();
  Arena& scratch = queue.scratch();
  const int rows = op.residual.rows, streams = op.residual.streams, rank = op.weights.down.rows;
  const int all_streams = streams * op.residual.width;
  // So few outputs would leave most of the card idle in a short batch.
  const int slices = products.slices_for(rows, op.weights.down);
  const size_t sliced_rows = static_cast<size_t>(slices) * rows;
  const WideHyperArgs args{.op = op,
                           .normalised = scratch.take<Half>(static_cast<size_t>(rows) * all_streams),
                           .slices = slices,
                           .low_rank = scratch.take<float>(sliced_rows * rank),
                           .injected = scratch.take<float>(sliced_rows * streams),
                           .activated = products.take_half_rows(rows, rank),
                           .gates = products.take_half_rows(rows, all_streams)};

  using Part = MatmulArgs::Part;
  queue.launch(kNormaliseStreams, {rows * streams}, kRowWarps * sizeof(float), args);
  products.matmul({args.normalised, nullptr}, {rows},
                  std::array{Part{op.weights.down, args.low_rank}, Part{op.weights.inject, args.injected}}, slices);
  queue.launch(kActivateRank, {ceil_div(rows, kRowWarps)}, 0, args);
  products.matmul(args.activated, {rows}, std::array{Part{op.weights.up, nullptr, args.gates}});
  queue.launch(kMixStreams, {rows}, 0, args);
}

}  // namespace

void hyper_read(Products& products, const HyperRead& op) {
  const Arena::Scope scope(products.queue().scratch());
  if (op.residual.rows > kNarrowRows) return wide_read(products, op);
  const std::optional<ManyTilings> tilings = tilings_for_many(products, op);
  tilings ? many_read(products, op, *tilings) : narrow_read(products, op);
}

}  // namespace varve::gpu
