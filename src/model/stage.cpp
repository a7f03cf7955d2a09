#include "model/stage.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "model/layers.h"
#include "model/probed_device.h"
#include "model/weight_upload.h"
#include "ops/accelerator.h"

namespace varve {
namespace {

std::size_t adjustment_bytes(const SampleRow& sample) { return sizeof(Adjustment) * sample.adjustment_count; }

std::size_t mask_bytes(const SampleRow& sample, int vocabulary) {
  return sample.allowed != nullptr ? sizeof(std::uint32_t) * mask_words(vocabulary) : 0;
}

std::size_t bytes_behind(std::span<const SampleRow> samples, int vocabulary) {
  std::size_t bytes = 0;
  for (const SampleRow& sample : samples) {
    bytes += adjustment_bytes(sample) + round_up(mask_bytes(sample, vocabulary), alignof(Adjustment));
  }
  return bytes;
}

}  // namespace

Stage::Stage(const ModelFile& file, const ModelSizes& sizes, const StagePlace& place, cpu::WorkerPool& pool,
             const Progress& progress)
    : config_(sizes.config),
      range_(place.layers),
      role_{.first = range_.first == 0,
            .has_ngram = config_.ngram && range_.contains(config_.ngram->layer),
            .feeds_draft = sizes.draft && range_.end == config_.layers(),
            .tap_width = sizes.block_drafter ? sizes.block_drafter->config.tap_width() : 0},
      drafter_taps_(sizes.block_drafter ? sizes.block_drafter->config.tapped_layers : std::span<const int>()),
      residence_(*place.residence),
      parking_(place.parking),
      device_(residence_.device()) {
  std::size_t done = sizes.dense_bytes(range_);
  const std::size_t total = done + sizes.expert_bytes(range_);
  Arena memory({residence_.allocate(done), done});
  TensorTable tensors(file);
  weights_ = place_weights(config_, range_, residence_.kv_type(), tensors, memory);
  upload_weights(weights_.loads, device_, pool, [&](std::size_t bytes) { progress(bytes, total); });
  if (weights_.head)
    choices_ = static_cast<TokenChoice*>(device_.allocate_mapped(kLogitSliceRows * sizeof(TokenChoice)));

  const Progress bank_progress = [&](std::uint64_t bytes, std::uint64_t /*of*/) { progress(done + bytes, total); };
  for (LayerWeights& layer : weights_.layers) {
    auto* mixture = std::get_if<MixtureWeights>(&layer.feed_forward);
    if (mixture == nullptr) continue;
    mixture->bank = place.loaded_banks.empty() ? residence_.load_experts(mixture->source, bank_progress)
                                               : place.loaded_banks[banks_.size()];
    banks_.push_back(mixture->bank);
    if (mixture->bank.store == nullptr) done += mixture->bank.experts * mixture->bank.shape.record_bytes();
  }
  progress(done, total);
}

std::vector<KvLayout> Stage::page_parts() const {
  std::vector<KvLayout> parts;
  for (const LayerWeights& layer : weights_.layers) {
    if (const auto* attention = std::get_if<AttentionWeights>(&layer.mixer)) parts.push_back(attention->kv);
  }
  return parts;
}

bool Stage::reads_ngrams_on_card() const { return role_.has_ngram && dynamic_cast<Accelerator*>(&device_) != nullptr; }

SharedBlock Stage::take_zero_state() {
  SharedBlock state = take_state();
  if (weights_.state_bytes > 0) device_.zero(state.get(), weights_.state_bytes);
  return state;
}

const PassInputs& Stage::begin(const PassShape& shape, std::span<const SampleRow> samples, std::size_t spare_bytes) {
  shape_ = shape;
  if (shape.rows > kNarrowRows) {
    needs_ = measure(false);
  } else if (const auto known = narrow_needs_.find(shape); known != narrow_needs_.end()) {
    needs_ = known->second;
  } else {
    needs_ = narrow_needs_[shape] = measure(true);
  }
  // What the samples point to comes last, since its size must not move what a recording points to.
  const std::size_t pointed_to = bytes_behind(samples, config_.vocabulary);
  const std::size_t before_it =
      round_up(std::max(needs_.bytes(), needs_.activation_bytes + spare_bytes), kDeviceAlignment);
  workspace_ = residence_.begin_pass(shape.rows, before_it + (pointed_to > 0 ? std::bit_ceil(pointed_to) : 0));
  Arena on_device(workspace_);
  carve(on_device);
  sent_ = residence_.outbox(needs_.input_bytes);
  Arena on_host(sent_);
  host_inputs_ = carve_inputs(config_, role_, shape_, on_host);
  send_samples(samples, workspace_.subspan(before_it, pointed_to));
  added_ = {};
  return host_inputs_;
}

void Stage::send_samples(std::span<const SampleRow> samples, std::span<std::uint8_t> on_device) {
  sample_count_ = samples.size();
  const std::span<std::uint8_t> on_host = sent_behind_samples_.hold(on_device.size());
  std::size_t used = 0;
  const auto send = [&]<class T>(const T*& values, std::size_t bytes) {
    if (bytes == 0) return;
    std::memcpy(on_host.data() + used, values, bytes);
    values = reinterpret_cast<const T*>(on_device.data() + used);
    used += round_up(bytes, alignof(Adjustment));
  };
  std::ranges::copy(samples, host_inputs_.samples);
  for (SampleRow& sample : std::span(host_inputs_.samples, samples.size())) {
    send(sample.adjustments, adjustment_bytes(sample));
    send(sample.allowed, mask_bytes(sample, config_.vocabulary));
  }
  device_.upload(on_device.data(), on_host.data(), on_host.size_bytes());
}

void Stage::carve(Arena& arena) {
  inputs_ = carve_inputs(config_, role_, shape_, arena);
  cell_taps_ =
      role_.first ? arena.take<float>(static_cast<std::size_t>(shape_.cell_rows) * role_.tap_width) : inputs_.cell_taps;
  activations_ = carve_activations(config_, role_, shape_, inputs_.entering, arena);
}

PassNeeds Stage::measure(bool recordable) {
  Arena inputs_only;
  carve_inputs(config_, role_, shape_, inputs_only);
  Arena everything;
  carve(everything);
  PassNeeds needs{inputs_only.peak(), everything.peak(), activations_.scratch_offset};
  if (recordable) needs.key = new_pass_key();
  needs.scratch_bytes = device_.scratch_bytes({[this] { issue(nullptr, 0); }, needs.key});
  if (weights_.head && shape_.picked_rows > kLogitSliceRows) {
    const int last_slice = (shape_.picked_rows - 1) / kLogitSliceRows * kLogitSliceRows;
    needs.scratch_bytes = std::max(needs.scratch_bytes, device_.scratch_bytes({[&] { issue(nullptr, last_slice); }}));
  }
  return needs;
}

void Stage::add_segment(int rows, int start, const SharedBlock& state_in, const SharedBlock& state_out,
                        std::span<const SharedBlock> pages) {
  const int page_count = ceil_div(start + rows, kPageTokens);
  std::ranges::transform(pages.first(page_count), host_inputs_.pages + added_.pages, &SharedBlock::get);
  std::fill_n(host_inputs_.segment_of_row + added_.rows, rows, added_.segments);
  host_inputs_.segments[added_.segments] = {.first_row = added_.rows,
                                            .rows = rows,
                                            .start = start,
                                            .state_in = state_in.get(),
                                            .state_out = state_out.get(),
                                            .pages = inputs_.pages + added_.pages};
  added_ = {added_.segments + 1, added_.rows + rows, added_.pages + page_count, added_.legs};
}

void Stage::shorten_segment(int rows) {
  Segment& segment = host_inputs_.segments[added_.segments - 1];
  segment.settled = rows == segment.rows;
  segment.rows = rows;
}

void Stage::add_leg(int start, const SharedBlock& state_in, const SharedBlock& state_out) {
  const int rows = shape_.leg_rows.at(added_.legs);
  std::fill_n(host_inputs_.zeros, rows, 0);
  host_inputs_.legs[added_.legs++] = {.first_row = 0,
                                      .rows = rows,
                                      .start = start,
                                      .state_in = state_in.get(),
                                      .state_out = state_out.get(),
                                      .pages = host_inputs_.segments[added_.segments - 1].pages};
}

void Stage::send(const void* begin, const void* end) {
  const auto* from = static_cast<const std::uint8_t*>(begin);
  device_.upload(workspace_.data() + (from - sent_.data()), from, static_cast<const std::uint8_t*>(end) - from);
}

void Stage::run(Probe* probe, const std::function<void()>& write_ngrams) {
  const bool has_ngrams = role_.has_ngram && shape_.kind != PassShape::Kind::kReplay;
  const auto* pages = static_cast<const void*>(host_inputs_.pages);
  const auto* end = static_cast<const void*>(host_inputs_.pages + added_.pages);
  std::function<void()> send_ngrams;
  if (has_ngrams && !needs_.key) {
    send_ngrams = [&] {
      write_ngrams();
      send(host_inputs_.ngram, pages);
    };
    send(pages, end);
    send(sent_.data(), host_inputs_.ngram);
  } else {
    if (has_ngrams) write_ngrams();
    send(sent_.data(), end);
  }
  device_.run({.issue = [&] { issue(probe, 0, send_ngrams); },
               .key = probe == nullptr ? needs_.key : std::nullopt,
               .awaited = shape_.kind != PassShape::Kind::kReplay},
              needs_.scratch_in(workspace_));
}

void Stage::issue(Probe* probe, int first_logits, const std::function<void()>& before_ngrams) {
  std::optional<ProbedDevice> probed;
  if (probe != nullptr) probed.emplace(device_, *probe);
  const auto begin_layer = [&](int layer) {
    if (probed) probed->begin_layer(layer);
  };
  Layers layers(probed ? *probed : device_, config_, shape_, inputs_, activations_);

  if (shape_.kind == PassShape::Kind::kReplay) {
    for (const LayerWeights& layer : weights_.layers) layers.replay(layer);
    return;
  }
  if (first_logits == 0) {
    if (role_.first) layers.embed();
    const std::vector<int>& tapped = shape_.tapped_layers;
    layers.set_host_busy(before_ngrams != nullptr);
    for (int layer = range_.first; layer < range_.end; ++layer) {
      const LayerWeights& weights = weights_.layers[layer - range_.first];
      if (weights.ngram && before_ngrams) {
        before_ngrams();
        layers.set_host_busy(false);
      }
      begin_layer(layer);
      layers.layer(weights);
      for (std::size_t i = 0; i < drafter_taps_.size() && shape_.cell_rows > 0; ++i) {
        if (drafter_taps_[i] != layer) continue;
        layers.tap(device_.block_draft_ops(), cell_taps_ + i * config_.width, role_.tap_width);
      }
      if (const auto tap = std::ranges::find(tapped, layer); tap != tapped.end()) {
        layers.copy_residual(activations_.taps[tap - tapped.begin()]);
      }
    }
  }
  if (weights_.head && shape_.picked_rows > 0) {
    begin_layer(range_.end);
    layers.head(*weights_.head, first_logits);
    if (shape_.choices != PassShape::Choices::kNone) layers.sample(*weights_.head, choices_);
  } else if (!weights_.head || role_.feeds_draft) {
    layers.settle();
  }
}

std::span<float> Stage::read_logits(int first, Probe* probe) {
  if (first > 0) {
    device_.run({[&] { issue(probe, first); }}, needs_.scratch_in(workspace_));
  }
  const std::size_t rows = std::min(shape_.picked_rows - first, kLogitSliceRows);
  return residence_.receive(activations_.head.logits, rows * config_.vocabulary);
}

void Stage::read_residual(float* to) {
  device_.download(to, activations_.residual, sizeof(float) * shape_.rows * config_.residual_width());
}

void Stage::read_cell_taps(float* to) {
  if (shape_.cell_rows > 0) device_.download(to, cell_taps_, sizeof(float) * shape_.cell_rows * role_.tap_width);
}

std::span<float> Stage::read_tap(int index) {
  return residence_.receive(activations_.taps[index], static_cast<std::size_t>(shape_.rows) * config_.residual_width());
}

}  // namespace varve
