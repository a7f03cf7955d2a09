#include "gpu/kernels/project.h"
#include "gpu/kernels/tile_product.h"

namespace varve::gpu {
namespace {

template <int kQuads>
VARVE_DEVICE void project(const ProjectArgs& args) {
  int index = 0;
  while (index + 1 < args.count && block_x() >= args.parts[index + 1].first_block) ++index;
  const ProjectArgs::Part& part = args.parts[index];
  const Tiling& tiling = part.tiling;
  const Matrix& matrix = tiling.weights.matrix;
  const int block = block_x() - part.first_block, share = quotient(block, part.row_groups);
  const int first_row = (block - share * part.row_groups) * part.block_rows;
  const int rows = minimum(part.block_rows, args.rows - first_row), row = lane_index() % kQuadRows;
  const int first_tile = share * part.tiles, warp = uniform_warp();

  fetch_codebook(tiling);
  TileProduct<AnyFormatWith<kQuads>> product(
      tiling, {matrix.data, first_tile, minimum(part.tiles, matrix.tiles() - first_tile), warp, tiling.warps}, warp);
  product.prefetch();
  await_previous();
  VARVE_UNROLL
  for (int first = 0; first < kQuads * kQuadRows; first += kQuadRows) {
    fetch_input(tiling, first, rows - first, [&](int i) { return first_row + first + i; });
  }
  product.multiply(0, rows,
                   {part.out + (first_row + row) * matrix.rows, ceil_div(rows - row, kQuadRows),
                    kQuadRows * matrix.rows, args.adds != 0});
}

}  // namespace

VARVE_KERNEL(project, kProject) {
  release_next();
  project<1>(args);
}

// It leaves no room for the next kernel, whose blocks would crowd onto the first multiprocessors to come free.
VARVE_KERNEL(project_many, kProjectMany) {
  project<kMostQuads>(args);
  release_next();
}

}  // namespace varve::gpu
