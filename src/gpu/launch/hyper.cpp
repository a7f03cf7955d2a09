#include "gpu/launch/hyper.h"

#include <array>

namespace varve::gpu {
namespace {

void narrow_read(Products& products, const HyperRead& op) {
  const HyperWeights& weights = op.weights;
  const int rows = op.residual.rows, row_groups = Products::row_groups(rows);
  HyperArgs args{op, products.codebook(weights.down), products.codebook(weights.up), products.codebook(weights.inject)};
  args.partials =
      products.queue().scratch().take<float>(static_cast<size_t>(rows) * args.slices() * args.partial_floats());
  products.matvec(kHyperDown, rows, {weights.down.tiles() + weights.inject.tiles() + 1, args.slices(), row_groups},
                  args);
  products.matvec(kHyperUp, rows, {op.residual.width / kTileRows + 1, row_groups}, args);
}

void wide_read(Products& products, const HyperRead& op) {
  Queue& queue = products.queue();
  Arena& scratch = queue.scratch();
  const int rows = op.residual.rows, streams = op.residual.streams, rank = op.weights.down.rows;
  const size_t row_streams = static_cast<size_t>(rows) * streams;
  auto* low_rank = scratch.take<float>(static_cast<size_t>(rows) * rank);
  auto* injected = scratch.take<float>(row_streams);
  auto* gates = scratch.take<float>(row_streams * op.residual.width);
  const HalfRows activated = products.take_half_rows(rows, rank);
  // The normalised streams are spent before the gates are made, so they share memory.
  const WideHyperArgs args{op, reinterpret_cast<Half*>(gates), scratch.take<float>(row_streams), injected, gates};

  queue.launch(kNormaliseStreams, {rows * streams}, kRowWarps * sizeof(float), args);
  products.matmul({args.normalised, nullptr}, {rows},
                  std::array<Projection, 2>{{{op.weights.down, low_rank}, {op.weights.inject, injected}}});
  products.to_halves(
      {ToHalvesArgs::Function::kSilu, rows, rank, 1 / static_cast<float>(streams), low_rank, nullptr, activated});
  products.matmul(activated, {rows}, std::array<Projection, 1>{{{op.weights.up, gates}}});
  queue.launch(kMixStreams, {rows}, 0, args);
}

}  // namespace

void hyper_read(Products& products, const HyperRead& op) {
  const Arena::Scope scope(products.queue().scratch());
  if (op.residual.rows <= kNarrowRows) return narrow_read(products, op);
  wide_read(products, op);
}

}  // namespace varve::gpu
