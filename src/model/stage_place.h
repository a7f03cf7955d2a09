#pragma once

#include <optional>
#include <span>

#include "model/sizes.h"
#include "tiers/kv_streaming.h"

namespace varve {

class ParkingLot;
class Residence;

/// Where a run of consecutive layers lives and runs.
struct StagePlace {
  LayerRange layers;
  Residence* residence;
  ParkingLot* parking = nullptr;  // for checkpoints that leave a card
  /// These layers' routed experts as another model has loaded them, if they are to be shared rather than read again.
  /// Only for a device that works in the host's memory.
  std::span<const ExpertBank> loaded_banks = {};
  /// Only with `parking`, for a model with an indexer.
  std::optional<KvStreaming> kv_streaming = {};
};

}  // namespace varve
