#include "model/stages.h"

#include <algorithm>

namespace varve {

Stages::Stages(const ModelFile& file, const ModelSizes& sizes, std::span<const StagePlace> places,
               cpu::WorkerPool& pool, const Progress& progress, const ModelFile* draft_file) {
  const std::uint64_t total = sizes.dense_bytes(sizes.all_layers()) + sizes.expert_bytes(sizes.all_layers()) +
                              (sizes.draft ? sizes.draft->layer.dense_bytes + sizes.draft->expert_bytes() : 0) +
                              (sizes.block_drafter ? sizes.block_drafter->dense_bytes : 0);
  std::uint64_t done = 0;
  const auto reach = [&](std::uint64_t bytes) {
    done = bytes;
    if (progress) progress(done, total);
  };
  const auto next_part = [&]() -> Progress {
    return [&reach, before = done](std::uint64_t bytes, std::uint64_t /*of*/) { reach(before + bytes); };
  };
  trunk.reserve(places.size());
  int layer = 0;
  for (const StagePlace& place : places) {
    require(place.layers.first == layer && place.layers.end > layer && place.layers.end <= sizes.config.layers(),
            "stages take the layers in order");
    trunk.emplace_back(file, sizes, place, pool, next_part());
    layer = place.layers.end;
  }
  require(layer == sizes.config.layers(), "stages take all the layers");
  if (sizes.draft) {
    draft.emplace(file, *draft_file, *sizes.draft, last().head(), *places.back().residence, pool, next_part());
  } else if (sizes.block_drafter) {
    block_drafter.emplace(file, *draft_file, *sizes.block_drafter, last().head().output, *places.back().residence, pool,
                          next_part());
  }

  // Where RAM is short, experts are read only now: as many as the cards and RAM hold, which is not known beforehand.
  const std::uint64_t mean_expert_bytes = (total - done) / std::max(sizes.config.experts.count * layer, 1);
  const auto count_expert = [&] { reach(std::min(done + mean_expert_bytes, total - 1)); };
  for (const StagePlace& place : places) place.residence->open(count_expert);
  reach(total);
}

}  // namespace varve
