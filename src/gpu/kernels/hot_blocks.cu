#include "gpu/kernels/hot_blocks.h"
#include "gpu/kernels/link_limit.h"
#include "gpu/kernels/token_run.h"

namespace varve::gpu {
namespace {

/// Plus an entry's number, it replaces a stale ticket while the entries that want that block agree on who fetches it.
constexpr uint64_t kClaim = uint64_t{1} << 63;

/// One entry of the batch's selections.
struct Selected {
  int row;
  int place;  // in the row's selection
  int block;
  uint8_t* page;  // null if the row reads all of its sequence: the first pages are never stubs

  VARVE_DEVICE Selected(const Attend& op, int entry)
      : row(entry / op.budget), place(entry % op.budget), block(op.blocks[entry]) {
    const TokenRun token = single_token(op.batch, row);
    page = whole_blocks(token.first_position) > op.budget ? token.pages[block / kPageBlocks] : nullptr;
  }

  VARVE_DEVICE StubPart* part(const HotBlocksArgs& args) const {
    return reinterpret_cast<StubPart*>(page + args.stub_offset);
  }
  VARVE_DEVICE uint64_t* ticket(const HotBlocksArgs& args) const { return part(args)->tickets + block % kPageBlocks; }
};

/// The whole block calls it, and sees all that `visit(entry, selected)` wrote.
template <class Visit>
VARVE_DEVICE void for_each_selected(const Attend& op, const Visit& visit) {
  for (int entry = thread_index(); entry < op.batch.rows * op.budget; entry += kFindHotBlocks.threads) {
    visit(entry, Selected(op, entry));
  }
  block_barrier();
}

VARVE_DEVICE int slot_of(const HotRing& ring, uint64_t ticket) { return static_cast<int>(ticket % ring.slots); }

VARVE_DEVICE void describe_row(const HotBlocksArgs& args, int row) {
  const TokenRun token = single_token(args.op.batch, row);
  const int budget = args.op.budget;
  Segment segment{row, 1, token.first_position, nullptr, nullptr, token.pages};
  if (whole_blocks(token.first_position) > budget) {
    uint8_t** pages = args.pages + row * (budget + 1);
    pages[budget] = token.pages[token.first_position / kPageTokens];
    segment.start = budget * kPageTokens + token.first_position % kPageTokens;
    segment.pages = pages;
  }
  args.segments[row] = segment;
}

/// Sixteen bytes of a layer's part of a page in RAM, `offset` from the part's start.
VARVE_DEVICE Words4 load_from_ram(const StubPart* part, const KvLayout& kv, size_t offset) {
  const size_t at = kv.offset % kPageFrameBytes + offset;
  return load_once(reinterpret_cast<const Words4*>(part->frames[at / kPageFrameBytes] + at % kPageFrameBytes));
}

}  // namespace

VARVE_KERNEL(find_hot_blocks, kFindHotBlocks) {
  release_next();
  const Attend& op = args.op;
  int32_t* fetch_count = shared_memory<int32_t>();
  if (thread_index() == 0) *fetch_count = 0;
  await_previous();
  if (thread_index() < op.batch.rows) describe_row(args, thread_index());

  // A block counts as here only if it would outlast a miss of every entry.
  const uint64_t next_ticket = *args.ring.next_ticket;
  const uint64_t oldest_safe = next_ticket + op.batch.rows * op.budget - args.ring.slots;
  for_each_selected(op, [&](int entry, const Selected& selected) {
    if (!is_stub(selected.page)) return;
    if (load_fresh(selected.ticket(args)) < oldest_safe) atomic_max(selected.ticket(args), kClaim + entry);
  });

  for_each_selected(op, [&](int entry, const Selected& selected) {
    if (!is_stub(selected.page) || load_fresh(selected.ticket(args)) != kClaim + entry) return;
    const int number = atomic_add(fetch_count, 1);
    const int slot = slot_of(args.ring, next_ticket + number);
    *selected.ticket(args) = next_ticket + number;
    args.fetches[number] = {selected.part(args), args.ring.parts[slot / kPageBlocks], selected.block % kPageBlocks,
                            slot % kPageBlocks};
  });

  for_each_selected(op, [&](int entry, const Selected& selected) {
    uint8_t* page = selected.page;
    int block = selected.block % kPageBlocks;
    if (is_stub(page)) {
      const int slot = slot_of(args.ring, load_fresh(selected.ticket(args)));
      page = args.ring.parts[slot / kPageBlocks] - op.kv.offset;
      block = slot % kPageBlocks;
    }
    args.pages[selected.row * (op.budget + 1) + selected.place] = page;
    args.blocks[entry] = page != nullptr ? selected.place * kPageBlocks + block : selected.block;
  });

  if (thread_index() == 0) {
    *args.fetch_count = *fetch_count;
    *args.ring.next_ticket = next_ticket + *fetch_count;
  }
}

VARVE_KERNEL(fetch_blocks, kFetchBlocks) {
  await_previous();
  const uint64_t began = clock_ns();
  const KvLayout& kv = args.op.kv;
  // In each head, a block has a run of entries and perhaps a run of scales.
  const int entry_bytes = static_cast<int>(kv.entry(kBlockTokens));
  const int head_bytes = static_cast<int>(kv.head_bytes() / kPageBlocks);
  const int bytes = 2 * kv.kv_heads * head_bytes;
  const int count = *args.fetch_count;

  for (int number = block_x(); number < count; number += grid_x()) {
    const BlockFetch fetch = args.fetches[number];
    for (int byte = 16 * thread_index(); byte < bytes; byte += 16 * kFetchBlocks.threads) {
      const int within = byte % head_bytes;
      const auto offset_in = [&](int block) {
        const int token = block * kBlockTokens;
        return byte / head_bytes * kv.head_bytes() +
               (within < entry_bytes ? kv.entry(token) + within : kv.scale(token, 0) + within - entry_bytes);
      };
      *reinterpret_cast<Words4*>(fetch.to + offset_in(fetch.to_block)) =
          load_from_ram(fetch.from, kv, offset_in(fetch.from_block));
    }
  }
  if (block_x() == 0 && thread_index() == 0) hold_link(args.link_limit, static_cast<size_t>(count) * bytes, began);
}

VARVE_KERNEL(fetch_pages, kFetchPages) {
  await_previous();
  const uint64_t began = clock_ns();
  Segment segment = *args.segment;
  if (block_x() * kPageTokens >= segment.start + segment.rows) return;

  uint8_t* page = segment.pages[block_x()];
  if (is_stub(page)) {
    const auto* from = reinterpret_cast<const StubPart*>(page + args.stub_offset);
    uint8_t* to = args.ring.parts[block_x()];
    const size_t bytes = args.kv.block_keys() - args.kv.offset;
    for (size_t byte = 16 * thread_index(); byte < bytes; byte += 16 * kFetchPages.threads) {
      *reinterpret_cast<Words4*>(to + byte) = load_from_ram(from, args.kv, byte);
    }
    if (thread_index() == 0) {
      atomic_add(args.ring.next_ticket, static_cast<uint64_t>(args.ring.slots));  // which makes every ticket stale
      hold_link(args.link_limit, bytes, began);
    }
    page = to - args.kv.offset;
  }
  if (thread_index() != 0) return;
  args.pages[block_x()] = page;
  if (block_x() == 0) {
    segment.pages = args.pages;
    *args.moved = segment;
  }
}

}  // namespace varve::gpu
