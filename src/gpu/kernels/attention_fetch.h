#pragma once

// How a step's keys or values get from their pages to a tile of halves in shared memory. Sixteen threads fetch each
// block of four tokens. A fetch is `start` and then `finish`, and the thread starts kOthers in between.

#include "gpu/kernels/attention.h"
#include "gpu/primitives.h"

namespace varve::gpu {

inline constexpr int kFetchThreads = kAttendThreads / (kStepPositions / kBlockTokens);
inline constexpr int kFetchPiece = 8;  // neighbouring values that one thread takes
inline constexpr int kFetchSweep = kFetchThreads * kFetchPiece;

/// The item of a step at which this thread's block starts.
VARVE_DEVICE int fetched_item() { return thread_index() % kAttendThreads / kFetchThreads * kBlockTokens; }
VARVE_DEVICE int fetched_column() { return thread_index() % kFetchThreads * kFetchPiece; }

template <int kSize>
VARVE_DEVICE bool fetches() {
  return kSize >= kFetchSweep || fetched_column() < kSize;
}

template <int kSize>
using StepTile = Half[kStepPositions][AttendShared<kSize>::kHeadStride];

/// A block in one head of a page. Only its first `tokens` count, and the others are fetched as zeros: a weight of zero
/// would not silence a stale NaN.
struct BlockPlace {
  const uint8_t* entries;
  const uint8_t* scales;  // of int8 codes
  int tokens;

  VARVE_DEVICE BlockPlace operator+(size_t bytes) const { return {entries + bytes, scales + bytes, tokens}; }
};

template <int kSize, int kOthers>
struct HalvesFetch {
  static constexpr KvType kType = KvType::kF16;

  VARVE_DEVICE void start(StepTile<kSize>& tile, const BlockPlace& block, bool wanted) {
    const Half* from = reinterpret_cast<const Half*>(block.entries) + fetched_column();
    if (wanted && fetches<kSize>()) {
      VARVE_UNROLL
      for (int token = 0; token < kBlockTokens; ++token) {
        VARVE_UNROLL
        for (int offset = 0; offset < kSize; offset += kFetchSweep) {
          copy_async_16(&tile[fetched_item() + token][fetched_column() + offset], from + token * kSize + offset,
                        token < block.tokens);
        }
      }
    }
    commit_copies();
  }

  VARVE_DEVICE void finish(StepTile<kSize>& /*tile*/) const { wait_copies<kOthers>(); }
};

/// Codes wait in registers, and become halves on their way to the tile.
template <int kSize, int /*kOthers*/>
class CodesFetch {
 public:
  static constexpr KvType kType = KvType::kInt8;

  VARVE_DEVICE void start(StepTile<kSize>& /*tile*/, const BlockPlace& block, bool wanted) {
    if (!wanted || !fetches<kSize>()) return;
    tokens_ = block.tokens;
    const uint8_t* codes = as_global(block.entries) + fetched_column();
    const Words2* scales = reinterpret_cast<const Words2*>(as_global(block.scales)) + fetched_column() / kKvGroup;
    VARVE_UNROLL
    for (int piece = 0; piece < kPieces; ++piece) {
      scales_[piece] = scales[piece * kFetchSweep / kKvGroup];
      VARVE_UNROLL
      for (int token = 0; token < kBlockTokens; ++token) {
        codes_[piece][token] = *reinterpret_cast<const Words2*>(codes + token * kSize + piece * kFetchSweep);
      }
    }
  }

  VARVE_DEVICE void finish(StepTile<kSize>& tile) const {
    if (!fetches<kSize>()) return;
    VARVE_UNROLL
    for (int piece = 0; piece < kPieces; ++piece) {
      VARVE_UNROLL
      for (int token = 0; token < kBlockTokens; ++token) {
        const uint32_t scale =
            token < tokens_ ? permute_bytes(scales_[piece].x, scales_[piece].y, 0x1010 + 0x2222 * token) : 0;
        const Words2 low = to_halves(codes_[piece][token].x, scale);
        const Words2 high = to_halves(codes_[piece][token].y, scale);
        *reinterpret_cast<Words4*>(&tile[fetched_item() + token][fetched_column() + piece * kFetchSweep]) = {
            low.x, low.y, high.x, high.y};
      }
    }
  }

 private:
  static constexpr int kPieces = ceil_div(kSize, kFetchSweep);

  /// The half whose bytes are 0x64 and b is 1024 + b.
  VARVE_DEVICE static Words2 to_halves(uint32_t codes, uint32_t scale) {
    constexpr uint32_t kMinus1152 = 0xe480e480;
    const uint32_t plus_128 = codes ^ 0x80808080;
    return {halves_mul(halves_add(permute_bytes(plus_128, 0x64, 0x4140), kMinus1152), scale),
            halves_mul(halves_add(permute_bytes(plus_128, 0x64, 0x4342), kMinus1152), scale)};
  }

  Words2 codes_[kPieces][kBlockTokens] = {};
  Words2 scales_[kPieces] = {};  // of the four tokens
  int tokens_ = 0;
};

}  // namespace varve::gpu
