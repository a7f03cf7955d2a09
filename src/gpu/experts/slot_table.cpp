#include "gpu/experts/slot_table.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "gpu/uploader.h"

namespace varve::gpu {
namespace {

constexpr std::size_t kWordBytes = sizeof(WordPatch::value);
constexpr std::size_t kMostPatches = 4096;

}  // namespace

SlotTable::SlotTable(Queue& queue, std::span<const ExpertBank> banks)
    : queue_(queue),
      banks_(banks.begin(), banks.end()),
      patches_(reinterpret_cast<WordPatch*>(queue.driver().allocate_mapped(kMostPatches * sizeof(WordPatch)))),
      changed_words_(kMostPatches + 1) {
  std::size_t experts = 0;
  for (const ExpertBank& bank : banks) {
    first_of_bank_.push_back(experts);
    experts += bank.experts;
  }
  bytes_ = banks.size() * sizeof(Landings) + experts * sizeof(const std::uint8_t*);
  on_host_ = carve(queue.driver().allocate_mapped(bytes_));
  on_card_ = carve(queue.driver().allocate(bytes_));
}

SlotTable::Copy SlotTable::carve(std::uint8_t* memory) const {
  return {reinterpret_cast<Landings*>(memory),
          reinterpret_cast<const std::uint8_t**>(memory + banks_.size() * sizeof(Landings))};
}

void SlotTable::set(int bank, int expert, const std::uint8_t* record) {
  const std::uint8_t** slot = on_host_.slots + first_of_bank_[bank] + expert;
  *slot = record;
  note_change(static_cast<const void*>(slot), sizeof(record));
}

void SlotTable::set_landings(int bank, std::span<std::uint8_t* const> slots, PullShare share) {
  Landings& landings = on_host_.landings[bank];
  landings.count = std::min(static_cast<int>(slots.size()), kMaxPulls);
  landings.share = share;
  std::copy_n(slots.begin(), landings.count, landings.slots);
  note_change(&landings, sizeof(landings));
}

void SlotTable::note_change(const void* on_host, std::size_t bytes) {
  const std::size_t offset =
      static_cast<const std::uint8_t*>(on_host) - reinterpret_cast<std::uint8_t*>(on_host_.landings);
  for (std::size_t word = offset / kWordBytes; word < (offset + bytes) / kWordBytes; ++word, ++changed_words_) {
    if (changed_words_ < kMostPatches) patches_[changed_words_].index = word;
  }
}

void SlotTable::publish() {
  const std::size_t count = std::exchange(changed_words_, 0);
  if (count == 0) return;
  if (count > kMostPatches) return fetch_mapped(queue_, on_card_.landings, on_host_.landings, bytes_);
  const auto* table = reinterpret_cast<const std::uint8_t*>(on_host_.landings);
  for (WordPatch& patch : std::span(patches_, count))
    std::memcpy(&patch.value, table + patch.index * kWordBytes, kWordBytes);
  const auto patches = static_cast<int>(count);
  queue_.launch(kPatchWords, {ceil_div(patches, kPatchWords.threads)}, 0,
                {patches_, patches, reinterpret_cast<std::uint64_t*>(on_card_.landings), queue_.card().link_limit});
  queue_.forbid_overlap();  // kernels read the table before they wait
}

}  // namespace varve::gpu
