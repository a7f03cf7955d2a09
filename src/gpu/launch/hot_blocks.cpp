#include "gpu/launch/hot_blocks.h"

#include "gpu/kernels/indexer.h"
#include "ops/device.h"

namespace varve::gpu {

void HotBlocks::allocate(int parts) {
  const auto carve = [&](Arena& arena) {
    constexpr std::size_t kMostEntries = std::size_t{kNarrowRows} * kMaxBlockBudget;
    parts_ = arena.take<std::uint8_t*>(parts);
    args_ = {.ring = {parts_, parts * kPageBlocks, arena.take<std::uint64_t>(1)},
             .segments = arena.take<Segment>(kNarrowRows),
             .pages = arena.take<std::uint8_t*>(kMostEntries + kNarrowRows),
             .blocks = arena.take<std::int32_t>(kMostEntries),
             .fetches = arena.take<BlockFetch>(kMostEntries),
             .fetch_count = arena.take<std::int32_t>(1),
             .link_limit = queue_.card().link_limit};
  };
  Arena counted;
  carve(counted);
  parts_ = nullptr;  // in case there is no room
  Arena memory({queue_.driver().allocate(counted.peak()), counted.peak()});
  carve(memory);
}

void HotBlocks::use(std::span<std::uint8_t* const> parts) {
  in_use_ = false;
  if (parts.empty()) return;
  if (parts_ == nullptr) allocate(static_cast<int>(parts.size()));
  require(std::ssize(parts) * kPageBlocks == args_.ring.slots, "there are as many hot parts as before");
  const std::uint64_t first_ticket = args_.ring.slots + 1;
  Driver& driver = queue_.driver();
  driver.copy(static_cast<void*>(parts_), std::as_bytes(parts).data(), parts.size_bytes(), queue_.stream());
  driver.copy(args_.ring.next_ticket, &first_ticket, sizeof(first_ticket), queue_.stream());
  driver.synchronize(queue_.stream());
  in_use_ = true;
}

void HotBlocks::attend(const Attend& op, const Launch& launch) {
  // Attention reads its segments before it waits for the kernel before it.
  const Launch when_fetched = [&](const Attend& moved) {
    queue_.forbid_overlap();
    launch(moved);
  };
  if (op.batch.rows <= kNarrowRows) {
    attend_narrow(op, when_fetched);
  } else {
    attend_wide(op, when_fetched);
  }
}

void HotBlocks::attend_narrow(const Attend& op, const Launch& launch) {
  require(op.batch.rows * op.budget <= args_.ring.slots, "the hot parts hold all that a pass selects in a layer");
  HotBlocksArgs args = args_;
  args.op = op;
  args.stub_offset = stub_offset(op.kv);
  queue_.launch(kFindHotBlocks, {1}, sizeof(std::int32_t), args);
  queue_.launch(kFetchBlocks, {queue_.card().compute_units * kFetchBlocks.blocks_per_unit}, 0, args);

  Attend moved = op;
  moved.batch.segment_count = op.batch.rows;
  moved.batch.segments = args.segments;
  moved.blocks = args.blocks;
  launch(moved);
}

void HotBlocks::attend_wide(const Attend& op, const Launch& launch) {
  const Arena::Scope scope(queue_.scratch());
  const int most_pages = ceil_div(op.batch.context_bound, kPageTokens);
  auto* pages = queue_.scratch().take<std::uint8_t*>(most_pages);
  Attend moved = op;
  moved.batch.segment_count = 1;
  moved.batch.segments = args_.segments;
  for (int segment = 0; segment < op.batch.segment_count; ++segment) {
    queue_.launch(
        kFetchPages, {most_pages}, 0,
        {op.batch.segments + segment, op.kv, stub_offset(op.kv), args_.ring, args_.segments, pages, args_.link_limit});
    launch(moved);
  }
}

}  // namespace varve::gpu
