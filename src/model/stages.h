#pragma once

#include <optional>
#include <span>
#include <vector>

#include "model/block_drafter.h"
#include "model/draft_layer.h"
#include "model/stage.h"

namespace varve {

/// All of a model that lies on devices.
struct Stages {
  /// Loads them and opens their residences. The arguments are the model's, and `sizes` outlives this too.
  Stages(const ModelFile& file, const ModelSizes& sizes, std::span<const StagePlace> places, cpu::WorkerPool& pool,
         const Progress& progress, const ModelFile* draft_file);

  std::size_t size() const { return trunk.size(); }
  Stage& operator[](std::size_t s) { return trunk[s]; }
  Stage& last() { return trunk.back(); }

  std::vector<Stage> trunk;
  // At most one of these two, on the last stage's device.
  std::optional<DraftLayer> draft;
  std::optional<BlockDrafter> block_drafter;
};

}  // namespace varve
