#include "gpu/emulator/fragments.h"

#include <bit>

namespace varve::gpu::emulator {
namespace {

constexpr int kTile = 16;

std::uint8_t place(int row, int column) { return static_cast<std::uint8_t>(row * kTile + column); }

struct Product {
  float* sum;
  const Half* a;
  const Half* b;
};

void multiply_tiles(void* const* operands) {
  const TileLayout& layout = *current_thread->block->layout;
  float a[kTile * kTile];
  float b_transposed[kTile][kTile];
  for (int lane = 0; lane < kTile * kTile / layout.lane_halves; ++lane) {
    const Product& own = *static_cast<const Product*>(operands[lane]);
    for (int i = 0; i < layout.lane_halves; ++i) {
      a[layout.a[lane][i]] = std::bit_cast<_Float16>(own.a[i]);
      b_transposed[layout.b[lane][i] % kTile][layout.b[lane][i] / kTile] = std::bit_cast<_Float16>(own.b[i]);
    }
  }
  float product[kTile * kTile];
  for (int m = 0; m < kTile; ++m) {
    float row[kTile] = {};
    for (int k = 0; k < kTile; ++k) {
#pragma GCC unroll 2
      for (int n = 0; n < kTile; ++n) row[n] += a[m * kTile + k] * b_transposed[k][n];
    }
    for (int n = 0; n < kTile; ++n) product[m * kTile + n] = row[n];
  }
  for (int lane = 0; lane < kWarpLanes; ++lane) {
    float* sum = static_cast<const Product*>(operands[lane])->sum;
    for (int j = 0; j < 8; ++j) sum[j] += product[layout.sum[lane][j]];
  }
}

void rearrange_tile(void* const* operands) {
  const TileLayout& layout = *current_thread->block->layout;
  Half tile[kTile * kTile];
  for (int lane = 0; lane < kWarpLanes; ++lane) {
    for (int j = 0; j < 8; ++j) tile[layout.sum[lane][j]] = static_cast<Half*>(operands[lane])[j];
  }
  for (int lane = 0; lane < kWarpLanes; ++lane) {
    for (int i = 0; i < layout.lane_halves; ++i) static_cast<Half*>(operands[lane])[i] = tile[layout.a[lane][i]];
  }
}

}  // namespace

TileLayout tile_layout(EmulatedFamily family) {
  TileLayout layout{.lane_halves = family == EmulatedFamily::kRdna3 ? 16 : 8};
  for (int lane = 0; lane < kWarpLanes; ++lane) {
    const int half = lane / kTile;
    const int own = lane % kTile;
    for (int i = 0; i < layout.lane_halves; ++i) {
      switch (family) {
        case EmulatedFamily::kNvidia: {
          const int column = lane % 4 * 2 + i % 2;
          layout.a[lane][i] = layout.sum[lane][i] = place(lane / 4 + (i & 2) * 4, column + (i & 4) * 2);
          layout.b[lane][i] = place(lane / 4 + (i & 4) * 2, column + (i & 2) * 4);
          break;
        }
        case EmulatedFamily::kRdna3:
          layout.a[lane][i] = layout.b[lane][i] = place(own, i);
          if (i < 8) layout.sum[lane][i] = place(2 * i + half, own);
          break;
        case EmulatedFamily::kRdna4:
          layout.a[lane][i] = layout.b[lane][i] = place(own, 8 * half + i);
          layout.sum[lane][i] = place(8 * half + i, own);
          break;
      }
    }
  }
  return layout;
}

void load_fragment(Half* fragment, const std::uint8_t* places, const Half* tile, int stride, bool transposed) {
  check_alignment(tile, 16);
  check_alignment(tile + stride, 16);
  check_shared(tile, sizeof(Half) * ((kTile - 1) * stride + kTile));
  const int row_step = transposed ? 1 : stride;
  const int k_step = transposed ? stride : 1;
  const int count = current_thread->block->layout->lane_halves;
  for (int i = 0; i < count; ++i) fragment[i] = tile[places[i] / kTile * row_step + places[i] % kTile * k_step];
}

void multiply_fragments(float* sum, const Half* a, const Half* b) {
  Product product{sum, a, b};
  exchange(multiply_tiles, &product);
}

void rearrange_as_a(Half* fragment) { exchange(rearrange_tile, fragment); }

}  // namespace varve::gpu::emulator
