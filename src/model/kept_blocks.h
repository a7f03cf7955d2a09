#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "model/sequence.h"
#include "tiers/parked.h"
#include "tiers/parking_lot.h"
#include "tiers/residence.h"

namespace varve {

/// A state or a page that checkpoints hold: on its device, in RAM, or in both. It is copied to RAM only once no
/// sequence has it, and nothing writes to it after that, so the copy is good for as long as the block lasts.
struct KeptBlock {
  /// Where blocks of one kind come from and go to.
  struct Home {
    Residence* residence;
    ParkingLot* parking;  // may be null
    std::size_t bytes;
  };

  Home home;
  SharedBlock on_device;  // of a page that is in RAM, perhaps only its stub
  ParkingLot::Copy in_ram;
};

/// The blocks of all checkpoints, which it outlives. Checkpoints that share a block share it wherever it is.
class KeptBlocks {
 public:
  using Handle = std::shared_ptr<KeptBlock>;

  Handle keep(const SharedBlock& block, const KeptBlock::Home& home);

  /// As Model::park. A whole piece travels during the next pass, and its memory is free after the next call.
  Parked park(std::size_t most_bytes);
  /// Brings back those that are not on their device, and returns them. If memory is short it throws OutOfMemory and
  /// changes nothing.
  std::vector<Handle> fetch(std::span<const Handle> blocks);
  /// Undoes `fetch`: lets go of their memory on the device.
  void send_back(std::span<const Handle> fetched);

  /// Like `keep`, but null if more than one sequence has the block.
  Handle keep_unshared(const SharedBlock& block, const KeptBlock::Home& home);
  /// From now on checkpoints have `successor` on the device: a copy of the page, or its stub.
  void replace(const Handle& page, SharedBlock successor);
  /// Moves a sequence's whole page to a higher address if it can, so that it does not stand alone among experts.
  void move_up(SharedBlock& page, const KeptBlock::Home& home);
  /// Until `lot` has so many bytes to spare, the next calls of `park` report them as stranded.
  void ask_for_ram(const ParkingLot& lot, std::size_t bytes) { wanted_ = {&lot, bytes}; }

 private:
  std::size_t finish_parking();

  std::set<ParkingLot*> filling_;  // the last piece is still on its way to these
  /// By address, so that the lowest leave first and make way for the workspace.
  std::map<const std::uint8_t*, std::weak_ptr<KeptBlock>> on_device_;
  struct {
    const ParkingLot* lot;
    std::size_t bytes;
  } wanted_{};
};

/// For a sequence, a whole page that is on its device. With a stub comes the copy in RAM that it points to.
SharedBlock share_page(const KeptBlocks::Handle& page);
/// For a sequence to write to, a copy of a page that is on its device.
SharedBlock copy_page(const KeptBlock& page);

}  // namespace varve
