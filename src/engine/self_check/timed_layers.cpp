#include "engine/self_check/timed_layers.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/stopwatch.h"
#include "gpu/gpu_device.h"
#include "ops/no_misses.h"
#include "ops/synthetic.h"

namespace varve::self_check {
namespace {

using enum WeightType;

constexpr int kWidth = 2560, kStreams = 4, kRank = 320, kKeysAndValues = 10240, kValues = 6144, kHidden = 640;
/// A token with its drafts, and the experts that they have between them.
constexpr int kRows = 3, kUsed = 10, kExperts = 22;
/// Three layers' weights are more than any card's cache holds. A pass repeats them, so that its start counts for
/// little.
constexpr int kDistinctLayers = 3, kLayers = 12;
constexpr std::size_t kMemoryBytes = std::size_t{448} << 20;
constexpr double kSeconds = 0.2;

/// Each op reads the output of the one before, as in a model.
struct Layer {
  HyperRead first_read;
  Project in;
  Project out;
  HyperRead second_read;
  Experts mixing;
  const std::uint8_t* records;
};

Layer make_layer(SyntheticData& data, const ExpertBank& bank, const std::vector<std::uint8_t>& records) {
  const auto rows_of = [&](int width) { return data.floats(static_cast<std::size_t>(kRows) * width); };
  const auto part = [&](WeightType type, int outputs, int columns) {
    return Projection{data.matrix(type, outputs, columns), rows_of(outputs)};
  };
  const Residual residual{rows_of(kStreams * kWidth), kRows, kStreams, kWidth};
  const auto read_after = [&](const float* block_output) {
    const float* no_weight = data.place(std::vector<float>(kRows * kStreams));  // so that values do not grow
    return HyperRead{residual,        {block_output, no_weight},
                     1e-6F,           data.hyper_weights(BF16, kStreams, kWidth, kRank),
                     rows_of(kWidth), rows_of(kStreams)};
  };
  std::vector<Route> routes;
  for (int row = 0; row < kRows; ++row) {
    for (int i = 0; i < kUsed; ++i) routes.push_back({row * (kExperts - kUsed) / (kRows - 1) + i, 1.0F / kUsed});
  }

  Layer layer{read_after(rows_of(kWidth))};
  layer.in = {kRows, layer.first_read.out, 2, {part(Q6_K, kKeysAndValues, kWidth), part(Q4_K, kValues, kWidth)}};
  layer.out = {kRows, layer.in.parts[1].out, 1, {part(Q6_K, kWidth, kValues)}};
  layer.second_read = read_after(layer.out.parts[0].out);
  layer.mixing = {kRows,
                  kUsed,
                  bank,
                  data.feed_forward({Q4_K, Q6_K, IQ4_NL}, kWidth, kHidden),
                  layer.second_read.out,
                  data.place(routes),
                  rows_of(1),
                  rows_of(kWidth)};
  layer.records = data.place(records);
  return layer;
}

}  // namespace

double time_layer(std::unique_ptr<gpu::Driver> driver) {
  const FeedForward shape = SyntheticData::feed_forward_shape({IQ3_XXS, IQ3_XXS, IQ4_NL}, kWidth, kHidden);
  const std::size_t record_bytes = shape.record_bytes();
  std::vector<std::uint8_t> records(kExperts * record_bytes);
  std::vector<ExpertBank> banks;
  for (int i = 0; i < kLayers; ++i) banks.push_back({i, kExperts, shape, records.data()});
  NoMisses host;

  const std::unique_ptr<gpu::GpuDevice> card = gpu::make_device(std::move(driver));
  SyntheticData data(*card, card->reserve(kMemoryBytes));
  data.fill_experts(shape, records);
  card->attach(banks, host);
  std::vector<Layer> layers;
  for (const ExpertBank& bank : banks) {
    const int i = bank.index;
    layers.push_back(i < kDistinctLayers ? make_layer(data, bank, records) : layers[i - kDistinctLayers]);
    layers[i].mixing.bank = bank;
    for (int expert = 0; expert < kExperts; ++expert)
      card->set_slot(i, expert, layers[i].records + expert * record_bytes);
  }

  const auto issue = [&] {
    for (const Layer& layer : layers) {
      card->hyper_read(layer.first_read);
      card->project(layer.in);
      card->project(layer.out);
      card->hyper_read(layer.second_read);
      card->experts(layer.mixing);
    }
  };
  const Pass pass{issue, 0};
  const std::size_t scratch_bytes = card->scratch_bytes(pass);
  const std::span scratch(data.arena().take<std::uint8_t>(scratch_bytes), scratch_bytes);
  card->run(pass, scratch);  // records it
  double least = INFINITY;
  for (const auto began = std::chrono::steady_clock::now(); seconds_since(began) < kSeconds;) {
    least = std::min(least, seconds_of([&] { card->run(pass, scratch); }));
  }
  return least / kLayers;
}

}  // namespace varve::self_check
