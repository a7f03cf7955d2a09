#pragma once

#include "gpu/kernels/matvec.h"
#include "gpu/kernels/vectors.h"
#include "gpu/kernels/weight_readers.h"

namespace varve::gpu {

/// The part of a matrix that one block multiplies: 1 << shift tiles, `stride` apart, over a range of groups.
/// Tiles past the matrix's end are left out.
struct TileShare {
  int first_tile;
  int shift;
  int stride;
  int first_group;
  int end_group;

  VARVE_DEVICE static TileShare whole_rows(const Matrix& matrix, int block, int shift) {
    return {block << shift, shift, 1, 0, matrix.groups()};
  }
};

/// One block's product of a few tiles with up to kRows input rows, at the speed of reading the weights.
///
/// A half warp spans the 16 rows of a tile, so it loads contiguous bytes and shares its activations. The half warps
/// of a tile take its columns in turn. The format is chosen at run time, so that one launch serves several matrices.
template <int kRows>
class TileProduct {
 public:
  /// `input(row, column)` gives four activations. It is first called after await_previous(), which this calls once the
  /// first weights are on their way.
  template <class Input>
  VARVE_DEVICE TileProduct(const Weights& weights, const TileShare& share, int rows, Input input)
      : shared_(*shared_memory<MatvecShared<kRows>>()), warps_per_tile_(kMatvecWarps >> share.shift), rows_(rows) {
    const Matrix& matrix = weights.matrix;
    const int tile = share.first_tile + (warp_index() << share.shift) / kMatvecWarps * share.stride;
    const bool quantised = is_quantised(matrix.type);
    const int piece_groups = kInputBytes / (quantised ? sizeof(Int8Group) : kGroupWeights * sizeof(float));
    float sums[kRows] = {};

    fetch_codebook(weights.codebook, shared_.codebook, kMatvecThreads);
    commit_copies();
    int first = share.first_group;
    do {
      const int groups = minimum(piece_groups, share.end_group - first);
      const unsigned thread = afresh(thread_index());  // or every format's addresses are made before the loop
      const Cursor cursor{.tile = matrix.tile(tile),
                          .tile_row = int(thread % kTileRows),
                          .turn = int(thread / kTileRows) & (2 * warps_per_tile_ - 1),
                          .turns = 2 * warps_per_tile_,
                          .first_column = first * kGroupWeights,
                          .columns = tile < matrix.tiles() ? groups * kGroupWeights : 0};
      Loaded ahead[kAhead];
      with_reader(matrix.type, [&](auto reader) { begin_loads<decltype(reader)>(cursor, ahead); });
      await_previous();
      stage(input, cursor.first_column, groups * kGroupWeights, quantised);
      wait_copies<0>();
      block_barrier();
      with_reader(matrix.type, [&](auto reader) { accumulate<decltype(reader)>(cursor, ahead, sums); });
      first += piece_groups;
      if (first < share.end_group) block_barrier();
    } while (first < share.end_group);

    VARVE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const float sum = sums[row] + shuffle_xor(sums[row], kTileRows);
      if (lane_index() < kTileRows) shared_.sums[row][warp_index()][lane_index()] = sum;
    }
    block_barrier();
  }

  /// For an input row, one of the block's tiles, and a row of that tile.
  VARVE_DEVICE float result(int row, int tile, int tile_row) const {
    float sum = 0;
    for (int i = 0; i < warps_per_tile_; ++i) sum += shared_.sums[row][tile * warps_per_tile_ + i][tile_row];
    return sum;
  }

  /// Stores the results of consecutive tiles. `out(row)` is the address of the matrix's first output.
  template <class Output>
  VARVE_DEVICE void store(const Matrix& matrix, const TileShare& share, Output out) const {
    const int index = share.first_tile * kTileRows + thread_index();
    if (thread_index() >= kTileRows << share.shift || index >= matrix.rows) return;
    VARVE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      if (row < rows_) out(row)[index] = result(row, thread_index() / kTileRows, thread_index() % kTileRows);
    }
  }

 private:
  static constexpr int kInputBytes = MatvecShared<kRows>::kInputBytes;
  static constexpr int kAhead = kRows == 1 ? 3 : 2;

  struct Int8Group {
    Words4 values[2];
    float scale;
    float sums[2];  // of each 16 scaled values, for formats with an offset
  };

  /// A thread's row, and its steps through the columns in shared memory: `turn`, `turn + turns` and so on.
  struct Cursor {
    const uint8_t* tile;
    int tile_row;
    int turn;
    int turns;
    int first_column;
    int columns;
  };

  /// Any reader's Raw, held in registers while the input is staged.
  struct Loaded {
    uint32_t words[9];
  };

  template <class Reader>
  VARVE_DEVICE static void load(const Cursor& cursor, int step, Loaded& loaded) {
    if (step * Reader::kColumns >= cursor.columns) return;
    const auto raw =
        Reader::load(cursor.tile, cursor.tile_row, unsigned(cursor.first_column) / Reader::kColumns + step);
    static_assert(sizeof(raw) <= sizeof(loaded));
    __builtin_memcpy(&loaded, &raw, sizeof(raw));
  }

  template <class Reader>
  VARVE_DEVICE static void begin_loads(const Cursor& cursor, Loaded (&ahead)[kAhead]) {
    VARVE_UNROLL
    for (int i = 0; i < kAhead; ++i) load<Reader>(cursor, cursor.turn + i * cursor.turns, ahead[i]);
  }

  template <class Input>
  VARVE_DEVICE void stage(Input input, int first_column, int columns, bool quantised) {
    VARVE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      if (row >= rows_) break;
      // Whole warps go round, for the sake of the shuffles.
      for (int column = 4 * thread_index(); column - 4 * lane_index() < columns; column += 4 * kMatvecThreads) {
        const bool inside = column < columns;
        const Float4 values = inside ? input(row, first_column + column) : Float4{};
        if (quantised) {
          quantise(values, reinterpret_cast<Int8Group*>(shared_.inputs[row]) + column / kGroupWeights, inside);
        } else if (inside) {
          store4(reinterpret_cast<float*>(shared_.inputs[row]) + column, values);
        }
      }
    }
  }

  /// Eight lanes make a group. It rounds as the CPU's kernels do, so an expert sees the same input on either.
  VARVE_DEVICE static void quantise(Float4 values, Int8Group* group, bool inside) {
    const float largest = lanes_max<8>(largest_magnitude(values));
    const Float4 scaled = values * (largest > 0 ? 127.0f / largest : 0);
    const uint32_t low = permute_bytes(round_to_int(scaled.x), round_to_int(scaled.y), 0x40);
    const uint32_t high = permute_bytes(round_to_int(scaled.z), round_to_int(scaled.w), 0x40);
    const uint32_t bytes = permute_bytes(low, high, 0x5410);
    const int32_t sum = lanes_sum<4>(dot4(bytes, 0x01010101u, 0));
    if (!inside) return;
    const int place = lane_index() % 8;
    const float scale = largest / 127.0f;
    reinterpret_cast<uint32_t*>(group->values)[place] = bytes;
    if (place % 4 == 0) group->sums[place / 4] = scale * static_cast<float>(sum);
    if (place == 0) group->scale = scale;
  }

  template <class Reader>
  VARVE_DEVICE void accumulate(const Cursor& cursor, Loaded (&ahead)[kAhead], float (&sums)[kRows]) const {
    for (int step = cursor.turn; step * Reader::kColumns < cursor.columns;) {
      VARVE_UNROLL
      for (int i = 0; i < kAhead; ++i, step += cursor.turns) {
        if (step * Reader::kColumns >= cursor.columns) break;
        typename Reader::Raw raw;
        __builtin_memcpy(&raw, &ahead[i], sizeof(raw));
        if constexpr (Reader::kQuantised) {
          add<Reader>(Reader::unpack(raw, unsigned(cursor.first_column) / kGroupWeights + step, shared_.codebook), step,
                      sums);
        } else {
          add<Reader>(raw, step, sums);
        }
        load<Reader>(cursor, step + kAhead * cursor.turns, ahead[i]);
      }
    }
  }

  template <class Reader>
  VARVE_DEVICE void add(const WeightGroup& weights, int step, float (&sums)[kRows]) const {
    VARVE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      if (row > 0 && row >= rows_) break;
      const Int8Group& input = reinterpret_cast<const Int8Group*>(shared_.inputs[row])[step];
      const int32_t low = dot16(weights.q, input.values[0]), high = dot16(weights.q + 4, input.values[1]);
      sums[row] += input.scale * (Reader::kScalePer16 ? weights.scale[0] * float(low) + weights.scale[1] * float(high)
                                                      : weights.scale[0] * float(low + high));
      if constexpr (Reader::kHasOffset) {
        sums[row] += weights.offset[0] * input.sums[0] + weights.offset[1] * input.sums[1];
      }
    }
  }

  template <class Reader>
  VARVE_DEVICE void add(const typename Reader::Raw& raw, int step, float (&sums)[kRows]) const {
    VARVE_UNROLL
    for (int i = 0; i < Reader::kColumns / 4; ++i) {
      const Float2 low = Reader::pair(raw, 2 * i), high = Reader::pair(raw, 2 * i + 1);
      VARVE_UNROLL
      for (int row = 0; row < kRows; ++row) {
        if (row > 0 && row >= rows_) break;
        const float* input = reinterpret_cast<const float*>(shared_.inputs[row]) + step * Reader::kColumns;
        sums[row] += dot({low.x, low.y, high.x, high.y}, load4(input + 4 * i));
      }
    }
  }

  VARVE_DEVICE static int32_t dot16(const uint32_t* weights, Words4 input) {
    const int32_t half = dot4(weights[1], input.y, dot4(weights[0], input.x, 0));
    return dot4(weights[3], input.w, dot4(weights[2], input.z, half));
  }

  MatvecShared<kRows>& shared_;
  int warps_per_tile_;
  int rows_;
};

}  // namespace varve::gpu
