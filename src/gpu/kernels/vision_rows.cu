// The kernels of an image encoder that go through its rows once.

#include "gpu/kernels/vectors.h"
#include "gpu/kernels/vision.h"

namespace varve::gpu {
namespace {

/// A place between two lines of the position table.
struct Between {
  VARVE_DEVICE Between(int index, int count, int table_side) {
    const float place = static_cast<float>(index * (table_side - 1)) / static_cast<float>(count - 1);
    before = static_cast<int>(place);
    after = minimum(before + 1, table_side - 1);
    beyond = place - static_cast<float>(before);
  }

  VARVE_DEVICE Float4 blend(Float4 at_before, Float4 at_after) const {
    return at_before * (1 - beyond) + at_after * beyond;
  }

  int before;
  int after;
  float beyond;
};

/// By formula 7.1.26 of Abramowitz and Stegun, whose erf is within 1.5e-7.
VARVE_DEVICE float exact_gelu(float x) {
  const float t = reciprocal(1 + 0.3275911f * 0.70710678f * absolute(x));
  const float series =
      t * (0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f))));
  const float tail = series * exponential(-x * x / 2) / 2;
  return x * (x < 0 ? tail : 1 - tail);
}

VARVE_DEVICE float tanh_gelu(float x) { return x * sigmoid(1.59576912f * (x + 0.044715f * x * x * x)); }

VARVE_DEVICE Float4 splat(float value) { return {value, value, value, value}; }

}  // namespace

VARVE_KERNEL(cut_patches, kCutPatches) {
  release_next();
  await_previous();
  const size_t patch = block_x();
  const int row = args.grid.row_of(block_x()), column = args.grid.column_of(block_x());
  const int side = args.side, area = side * side;
  for (int i = thread_index(); i < kColours * area; i += kPatchThreads) {
    const int colour = i / area, y = row * side + i % area / side, x = column * side + i % side;
    const float byte = args.picture[(y * args.grid.columns * side + x) * kColours + colour];
    args.pixels[patch * kColours * area + i] = (byte / 255 - args.mean[colour]) / args.deviation[colour];
  }

  const Between down(row, args.grid.rows, args.table_side), across(column, args.grid.columns, args.table_side);
  for (int i = 4 * thread_index(); i < args.width; i += 4 * kPatchThreads) {
    const auto along = [&](int y) {
      const float* line = args.table + y * args.table_side * args.width + i;
      return across.blend(load4(line + across.before * args.width), load4(line + across.after * args.width));
    };
    store4(args.positions + patch * args.width + i, down.blend(along(down.before), along(down.after)));
  }
}

VARVE_KERNEL(add_and_norm, kAddAndNorm) {
  release_next();
  await_previous();
  const size_t row = block_x() * kPatchWarps + warp_index();
  if (row >= static_cast<size_t>(args.rows)) return;
  constexpr int kSweep = 4 * kWarpLanes;
  const int first = 4 * lane_index();
  const float share = 1 / static_cast<float>(args.width);
  float* residual = args.residual + row * args.width;

  float sum = 0;
  for (int i = first; i < args.width; i += kSweep) {
    const Float4 values = load4(residual + i) + (load4(args.added + row * args.width + i) + load4(args.added_bias + i));
    store4(residual + i, values);
    sum += dot(values, splat(1));
  }
  const Float4 shift = splat(-warp_sum(sum) * share);

  float squares = 0;
  for (int i = first; i < args.width; i += kSweep)
    squares += dot(load4(residual + i) + shift, load4(residual + i) + shift);
  const float factor = inverse_square_root(warp_sum(squares) * share + args.epsilon);

  for (int i = first; i < args.stride; i += kSweep) {
    store4(args.out + row * args.stride + i,
           i < args.width ? (load4(residual + i) + shift) * factor * load4(args.weight + i) + load4(args.bias + i)
                          : Float4{});
  }
}

VARVE_KERNEL(gelu, kGelu) {
  release_next();
  await_previous();
  const auto gelu = [&](float x) { return args.exact ? exact_gelu(x) : tanh_gelu(x); };
  float* values = args.values + static_cast<size_t>(block_x()) * args.width;
  for (int i = 4 * thread_index(); i < args.width; i += 4 * kPatchThreads) {
    const Float4 x = load4(values + i) + load4(args.bias + i);
    store4(values + i, {gelu(x.x), gelu(x.y), gelu(x.z), gelu(x.w)});
  }
}

}  // namespace varve::gpu
