#pragma once

// These bring what a batch attends to from RAM to the hot parts, and describe it as a batch without stubs.

#include "gpu/kernel.h"
#include "gpu/kernels/link.h"
#include "ops/page_stub.h"

namespace varve::gpu {

/// The hot parts' blocks are the slots of a ring. Each block that is fetched takes the next ticket, and lies in slot
/// ticket mod slots until the ring comes round.
struct HotRing {
  uint8_t* const* parts;
  int32_t slots;
  uint64_t* next_ticket;  // above `slots`, so that ticket 0 is stale
};

struct BlockFetch {
  const StubPart* from;
  uint8_t* to;  // a hot part
  int32_t from_block;
  int32_t to_block;
};

/// Each row becomes a segment of its own, with a page for each block that it selected and one for its tail.
struct HotBlocksArgs {
  Attend op;
  int32_t stub_offset;
  HotRing ring;
  Segment* segments;    // [rows]
  uint8_t** pages;      // [rows, budget + 1]
  int32_t* blocks;      // [rows, budget]
  BlockFetch* fetches;  // up to [rows, budget]
  int32_t* fetch_count;
  LinkLimit* link_limit;
};

/// One block.
inline constexpr Kernel<HotBlocksArgs> kFindHotBlocks{"find_hot_blocks", 1024};
/// Any number of blocks share out the fetches.
inline constexpr Kernel<HotBlocksArgs> kFetchBlocks{"fetch_blocks", 512, 2};

/// Many rows select nearly every block between them, so a segment's page i is fetched whole, to hot part i.
struct FetchPagesArgs {
  const Segment* segment;
  KvLayout kv;
  int32_t stub_offset;
  HotRing ring;
  Segment* moved;
  uint8_t** pages;
  LinkLimit* link_limit;
};

/// A block for each page that the segment may have.
inline constexpr Kernel<FetchPagesArgs> kFetchPages{"fetch_pages", 512, 2};

}  // namespace varve::gpu
