#include "model/checkpoint_codec.h"

#include <array>
#include <cstring>
#include <string_view>
#include <type_traits>

#include "base/error.h"
#include "base/portable.h"

namespace varve {
namespace {

using enum CheckpointCodec::Owner::Kind;

constexpr int kPartPages = kPartTokens / kPageTokens;

/// What the host knows of a checkpoint. It ends the last part.
struct Trailer {
  Cursor cursor;
  int cells;  // how many a draft layer has, or the first that a block drafter has
  int side;
  int waiting_rows;
  std::array<DraftMemory::Row, kNarrowRows> waiting;
};
static_assert(std::has_unique_object_representations_v<Trailer>);

[[noreturn]] void misfit() { fail("its contents do not fit this model"); }

void copy_out(const KeptBlock& block, std::uint8_t* to) {
  if (block.in_ram) return block.home.parking->read(block.in_ram, to);
  block.home.residence->device().download(to, block.on_device.get(), block.home.bytes);
}

}  // namespace

std::string CheckpointCodec::encode(const Checkpoint& checkpoint, int part) const {
  const std::vector<Slot> slots = slots_of(checkpoint, part);
  std::size_t total = 0;
  for (const Slot& slot : slots) total += slot.home.bytes;
  const bool last = part == last_part(checkpoint.length());
  std::string bytes(total + (last ? sizeof(Trailer) : 0), '\0');

  auto* to = reinterpret_cast<std::uint8_t*>(bytes.data());
  for (const Slot& slot : slots) {
    copy_out(*checkpoint.blocks_[slot.index], to);
    to += slot.home.bytes;
  }
  if (last) {
    const DraftMemory& draft = checkpoint.draft_;
    const int cells = owners_.back().kind == kBlockDrafter ? draft.first_cell : draft.cells;
    Trailer trailer{checkpoint.cursor_, cells, draft.side, static_cast<int>(draft.waiting.size()), {}};
    std::ranges::copy(draft.waiting, trailer.waiting.begin());
    std::memcpy(to, &trailer, sizeof(trailer));
  }
  return bytes;
}

Checkpoint CheckpointCodec::decode(int length, std::string_view last, KeptBlocks& kept) const {
  Trailer trailer{};
  if (last.size() < sizeof(trailer)) misfit();
  std::memcpy(&trailer, last.data() + last.size() - sizeof(trailer), sizeof(trailer));
  const int waiting = trailer.waiting_rows;
  const Owner::Kind drafter = owners_.back().kind;
  const int first_cell = drafter == kBlockDrafter ? std::exchange(trailer.cells, 0) : 0;
  if (first_cell < 0 || first_cell > length || trailer.cursor.length != length || waiting < 0 ||
      waiting > std::min(kNarrowRows, length) || trailer.cells != (drafter == kDraftLayer ? length - waiting : 0) ||
      trailer.side < 0 || trailer.side > 1) {
    misfit();
  }
  Checkpoint checkpoint;
  checkpoint.cursor_ = trailer.cursor;
  checkpoint.draft_ = {.cells = trailer.cells,
                       .side = trailer.side,
                       .waiting = {trailer.waiting.begin(), trailer.waiting.begin() + waiting},
                       .first_cell = first_cell};
  decode_part(checkpoint, last_part(length), last.substr(0, last.size() - sizeof(trailer)), kept);
  return checkpoint;
}

void CheckpointCodec::decode_part(Checkpoint& checkpoint, int part, std::string_view bytes, KeptBlocks& kept) const {
  for (const Slot& slot : slots_of(checkpoint, part)) {
    if (bytes.size() < slot.home.bytes) misfit();
    const SharedBlock block = slot.home.residence->take(slot.home.bytes);
    slot.home.residence->device().upload(block.get(), bytes.data(), slot.home.bytes);
    bytes.remove_prefix(slot.home.bytes);
    checkpoint.blocks_.resize(std::max(checkpoint.blocks_.size(), slot.index + 1));
    checkpoint.blocks_[slot.index] = kept.keep(block, slot.home);
  }
  if (!bytes.empty()) misfit();
}

std::vector<CheckpointCodec::Slot> CheckpointCodec::slots_of(const Checkpoint& checkpoint, int part) const {
  const bool last = part == last_part(checkpoint.length());
  std::vector<Slot> slots;
  std::size_t state = 0;
  for (const Owner& owner : owners_) {
    const int pages = ceil_div(owner.kind == kStage ? checkpoint.length() : checkpoint.draft_.cells, kPageTokens);
    if (last) slots.push_back({state, owner.state});
    for (int page = part * kPartPages; page < (last ? pages : std::min(pages, (part + 1) * kPartPages)); ++page) {
      slots.push_back({state + 1 + page, owner.page});
    }
    state += 1 + pages;
  }
  return slots;
}

}  // namespace varve
