#include "model/kept_blocks.h"

#include <utility>

#include "model/block_copy.h"
#include "ops/page_stub.h"

namespace varve {

KeptBlocks::Handle KeptBlocks::keep(const SharedBlock& block, const KeptBlock::Home& home) {
  std::weak_ptr<KeptBlock>& known = on_device_[block.get()];
  if (Handle kept = known.lock()) return kept;
  Handle kept(new KeptBlock{.home = home, .on_device = block}, [this](const KeptBlock* dropped) {
    on_device_.erase(dropped->on_device.get());
    delete dropped;
  });
  known = kept;
  return kept;
}

Parked KeptBlocks::park(std::size_t most_bytes) {
  const std::size_t of_last_piece = finish_parking();
  Parked parked{.freed_bytes = most_bytes == SIZE_MAX ? of_last_piece : 0};  // whoever needs room now has that too
  if (wanted_.lot != nullptr && wanted_.lot->spare_bytes() >= wanted_.bytes) wanted_ = {};
  parked.stranded_bytes = wanted_.bytes;
  for (auto next = on_device_.begin(); next != on_device_.end() && parked.freed_bytes < most_bytes;) {
    const auto entry = next++;
    const Handle block = entry->second.lock();
    if (block->on_device.use_count() > 1) continue;
    const KeptBlock::Home& home = block->home;
    if (!block->in_ram && home.parking != nullptr) {
      block->in_ram = home.parking->begin_storing(block->on_device, home.bytes);
      filling_.insert(home.parking);
    }
    if (block->in_ram) {
      on_device_.erase(entry);
      block->on_device.reset();
      parked.freed_bytes += home.bytes;
    } else {
      parked.stranded_bytes += home.bytes;
    }
  }
  if (parked.freed_bytes < most_bytes) finish_parking();
  return parked;
}

std::size_t KeptBlocks::finish_parking() {
  std::size_t bytes = 0;
  for (ParkingLot* lot : std::exchange(filling_, {})) bytes += lot->finish_storing();
  return bytes;
}

std::vector<KeptBlocks::Handle> KeptBlocks::fetch(std::span<const Handle> blocks) {
  std::vector<Handle> missing;
  std::vector<SharedBlock> places;
  for (const Handle& block : blocks) {
    if (block->on_device) continue;
    missing.push_back(block);
    places.push_back(block->home.residence->take(block->home.bytes));
  }
  for (std::size_t i = 0; i < missing.size(); ++i) missing[i]->home.parking->fetch(missing[i]->in_ram, places[i].get());
  for (const Handle& block : missing) block->home.parking->finish_fetching();
  for (std::size_t i = 0; i < missing.size(); ++i) {
    on_device_[places[i].get()] = missing[i];
    missing[i]->on_device = std::move(places[i]);
  }
  return missing;
}

void KeptBlocks::send_back(std::span<const Handle> fetched) {
  for (const Handle& block : fetched) {
    on_device_.erase(block->on_device.get());
    block->on_device.reset();
  }
}

KeptBlocks::Handle KeptBlocks::keep_unshared(const SharedBlock& block, const KeptBlock::Home& home) {
  constexpr int kSequenceAndCheckpoints = 2;
  if (block.use_count() > kSequenceAndCheckpoints) return nullptr;
  Handle kept = keep(block, home);
  return block.use_count() == kSequenceAndCheckpoints ? kept : nullptr;
}

void KeptBlocks::replace(const Handle& page, SharedBlock successor) {
  on_device_.erase(page->on_device.get());
  on_device_[successor.get()] = page;
  page->on_device = std::move(successor);
}

void KeptBlocks::move_up(SharedBlock& page, const KeptBlock::Home& home) {
  const Handle kept = keep_unshared(page, home);
  if (!kept) return;
  const SharedBlock copy = take_copy(*home.residence, page, home.bytes);
  if (copy < page) return;
  replace(kept, copy);
  page = copy;
}

SharedBlock share_page(const KeptBlocks::Handle& page) {
  if (!is_stub(page->on_device.get())) return page->on_device;
  return {std::make_shared<std::pair<KeptBlocks::Handle, SharedBlock>>(page, page->on_device), page->on_device.get()};
}

SharedBlock copy_page(const KeptBlock& page) {
  const KeptBlock::Home& home = page.home;
  if (!is_stub(page.on_device.get())) return take_copy(*home.residence, page.on_device, home.bytes);
  SharedBlock copy = home.residence->take(home.bytes);
  home.parking->fetch(page.in_ram, copy.get());
  home.parking->finish_fetching();
  return copy;
}

}  // namespace varve
