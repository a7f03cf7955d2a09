#include "model/stages.h"

namespace varve {

Stages::Stages(const ModelFile& file, const ModelSizes& sizes, std::span<const StagePlace> places,
               cpu::WorkerPool& pool, const Progress& progress, const ModelFile* draft_file) {
  const auto bytes_of = [&](LayerRange range) { return sizes.dense_bytes(range) + sizes.expert_bytes(range); };
  const std::size_t trunk_bytes = bytes_of(sizes.all_layers());
  const std::size_t total =
      trunk_bytes + (sizes.draft ? sizes.draft->layer.dense_bytes + sizes.draft->expert_bytes() : 0);
  const auto progress_from = [&](std::size_t before) -> Progress {
    return [&progress, before, total](std::uint64_t done, std::uint64_t /*of*/) {
      if (progress) progress(before + done, total);
    };
  };
  trunk.reserve(places.size());
  int layer = 0;
  for (const StagePlace& place : places) {
    require(place.layers.first == layer && place.layers.end > layer && place.layers.end <= sizes.config.layers(),
            "stages take the layers in order");
    trunk.emplace_back(file, sizes, place, pool, progress_from(bytes_of({0, layer})));
    layer = place.layers.end;
  }
  require(layer == sizes.config.layers(), "stages take all the layers");
  if (sizes.draft) {
    draft.emplace(file, *draft_file, *sizes.draft, last().head(), *places.back().residence, pool,
                  progress_from(trunk_bytes));
  }
  for (const StagePlace& place : places) place.residence->open([&] { progress_from(total)(0, 0); });
}

}  // namespace varve
