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

struct Nothing {
  VARVE_DEVICE void operator()() const {}
};

/// One block's product of a few tiles with up to kRows input rows, at the speed of reading the weights.
///
/// A half warp spans the 16 rows of a tile, so it loads contiguous bytes and shares its activations. The half warps
/// of a tile take its columns in turn. The format is chosen at run time, so that one launch serves several matrices.
template <int kRows>
class TileProduct {
 public:
  /// `input(row, column)` gives four activations. It is first called after await_previous(), which this calls once the
  /// first weights are on their way. So is `meanwhile()`, once, for the caller's own loads.
  template <class Input, class Meanwhile = Nothing>
  VARVE_DEVICE TileProduct(const Weights& weights, const TileShare& share, int rows, Input input,
                           Meanwhile meanwhile = {})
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
      if (first == share.first_group) meanwhile();
      if (quantised) {
        stage_int8(input, cursor.first_column, groups * kGroupWeights);
      } else {
        stage_floats(input, cursor.first_column, groups * kGroupWeights);
      }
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

  /// Where an offset into the input rows, laid end to end, falls. Past their end, it is their start.
  struct Place {
    int row = 0;
    int column;
    bool inside;

    VARVE_DEVICE Place(int offset, int rows, int columns) : inside(offset < rows * columns) {
      VARVE_UNROLL
      for (int i = 1; i < kRows; ++i) row += inside && offset >= i * columns ? 1 : 0;
      column = inside ? offset - row * columns : 0;
    }
  };

  template <class Input>
  VARVE_DEVICE void stage_floats(Input input, int first_column, int columns) {
    constexpr int kRound = 4 * kMatvecThreads;
    const auto store = [&](const Place& place, Float4 values) {
      store4(reinterpret_cast<float*>(shared_.inputs[place.row]) + place.column, values);
    };
    for (int offset = 4 * thread_index(); offset < rows_ * columns; offset += 2 * kRound) {
      const Place one(offset, rows_, columns), other(offset + kRound, rows_, columns);
      if (other.inside) {  // both loads before either store
        const Float4 first = input(one.row, first_column + one.column);
        store(other, input(other.row, first_column + other.column));
        store(one, first);
      } else {
        store(one, input(one.row, first_column + one.column));
      }
    }
  }

  /// Two lanes make a group, with the scale and rounding of the CPU's kernels, so that an expert sees the same input.
  template <class Input>
  VARVE_DEVICE void stage_int8(Input input, int first_column, int columns) {
    constexpr float kRounder = 12582912.0f;  // adding 1.5 * 2^23 leaves the nearest integer in the low bits
    // Whole warps go round, for the sake of the shuffle.
    for (int offset = 16 * thread_index(); offset - 16 * lane_index() < rows_ * columns;
         offset += 16 * kMatvecThreads) {
      const Place place(offset, rows_, columns);
      Float4 values[4];
      float largest = 0;
      VARVE_UNROLL
      for (int i = 0; i < 4; ++i) {
        values[i] = input(place.row, first_column + place.column + 4 * i);
        largest = maximum(largest, largest_magnitude(values[i]));
      }
      largest = lanes_max<2>(largest);
      if (!place.inside) continue;

      const float factor = largest > 0 ? 127.0f / largest : 0, scale = largest * (1.0f / 127);
      const auto rounded = [&](float value) { return float_to_bits(value * factor + kRounder); };
      uint32_t words[4];
      int32_t sum = 0;
      VARVE_UNROLL
      for (int i = 0; i < 4; ++i) {
        words[i] = permute_bytes(permute_bytes(rounded(values[i].x), rounded(values[i].y), 0x40),
                                 permute_bytes(rounded(values[i].z), rounded(values[i].w), 0x40), 0x5410);
        sum = dot4(words[i], 0x01010101u, sum);
      }
      Int8Group& group = reinterpret_cast<Int8Group*>(shared_.inputs[place.row])[place.column / kGroupWeights];
      const int half = lane_index() % 2;
      group.values[half] = {words[0], words[1], words[2], words[3]};
      group.sums[half] = scale * static_cast<float>(sum);
      if (half == 0) group.scale = scale;
    }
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
  VARVE_DEVICE void add(const typename Reader::Group& weights, int step, float (&sums)[kRows]) const {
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
