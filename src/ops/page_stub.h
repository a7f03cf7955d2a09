#pragma once

// A whole page of a long sequence may leave the card for pinned RAM, and a stub then takes its place in page tables.
// The indexer reads every block's key, so the stub keeps those. Attention reads few blocks, and the card keeps the
// latest of them in its hot parts: memory that all stubs share, in pieces the size of one layer's part of a page.

#include "ops/attention.h"

namespace varve {

/// In RAM, a page is cut into frames of this size.
inline constexpr size_t kPageFrameBytes = size_t{32} << 10;

/// A stub has one of these for each attention layer. Every one of those layers has an indexer.
struct StubPart {
  static constexpr int kMostFrames = 16;

  Half block_keys[kPageBlocks][kIndexHeadSize];
  uint64_t tickets[kPageBlocks];       // the card's own notes, which start as zeros
  const uint8_t* frames[kMostFrames];  // from the one in which the layer's part begins
};

/// A page table holds a stub's address plus this.
inline constexpr int kStubMark = 1;

VARVE_INLINE bool is_stub(const uint8_t* page) { return (reinterpret_cast<uintptr_t>(page) & kStubMark) != 0; }

/// From a stub's entry in a page table to the part for a layer.
VARVE_INLINE constexpr int stub_offset(const KvLayout& kv) {
  return static_cast<int>(kv.offset / (kv.end(true) - kv.offset) * sizeof(StubPart)) - kStubMark;
}

/// Whether a layer's keys and values lie in few enough frames, wherever they begin.
VARVE_INLINE constexpr bool fits_a_stub(const KvLayout& kv) {
  return kv.block_keys() - kv.offset <= (StubPart::kMostFrames - 1) * kPageFrameBytes;
}

}  // namespace varve
