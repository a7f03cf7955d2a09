#include "gpu/kernels/tile_product.h"

namespace varve::gpu {
namespace {

template <int kRows>
VARVE_DEVICE void project(const ProjectArgs& args) {
  release_next();
  int index = 0;
  while (index + 1 < args.count && block_x() >= args.parts[index + 1].first_block) ++index;
  const ProjectArgs::Part& part = args.parts[index];
  const Matrix& matrix = part.weights.matrix;
  const TileShare share = TileShare::whole_rows(matrix, block_x() - part.first_block, part.tile_shift);
  const int first_row = block_y() * kRows;

  const TileProduct<kRows> product(
      part.weights, share, minimum(kRows, args.rows - first_row),
      [&](int row, int column) { return load4(args.input + (first_row + row) * matrix.columns + column); });
  product.store(matrix, share, [&](int row) { return part.out + (first_row + row) * matrix.rows; });
}

}  // namespace

VARVE_KERNEL(project_one, kProject.one) { project<1>(args); }
VARVE_KERNEL(project_few, kProject.few) { project<kMatvecRows>(args); }

}  // namespace varve::gpu
