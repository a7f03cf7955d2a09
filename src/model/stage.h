#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>

#include "base/log.h"
#include "model/growing_buffer.h"
#include "model/kept_blocks.h"
#include "model/probe.h"
#include "model/sequence.h"
#include "model/stage_place.h"
#include "model/weights.h"
#include "tiers/residence.h"

namespace varve {

/// Consecutive layers on one device. A pass is `begin`, `add_segment` for each segment, `run`, reading the results,
/// and `end`.
class Stage {
 public:
  /// Loads the layers, and leaves the residence to be opened. `progress` counts their bytes.
  Stage(const ModelFile& file, const ModelSizes& sizes, const StagePlace& place, cpu::WorkerPool& pool,
        const Progress& progress);

  StageRole role() const { return role_; }
  LayerRange range() const { return range_; }
  bool reads_ngrams_on_card() const;
  std::span<const ExpertBank> banks() const { return banks_; }
  const HeadWeights& head() const { return weights_.head.value(); }

  KeptBlock::Home home_for(std::size_t bytes) const { return {&residence_, parking_, bytes}; }
  std::size_t state_bytes() const { return weights_.state_bytes; }
  std::size_t page_bytes() const { return weights_.page_bytes; }
  std::vector<KvLayout> page_parts() const;

  SharedBlock take_state() { return residence_.take(weights_.state_bytes); }
  SharedBlock take_zero_state();
  SharedBlock take_page() { return residence_.take(weights_.page_bytes); }

  /// Returns the inputs in host memory. The caller fills in the picked rows, the angles and the embeddings.
  /// Only the last stage gets `samples`. After `run`, at least `spare_bytes` of the workspace are free for other work.
  const PassInputs& begin(const PassShape& shape, std::span<const SampleRow> samples = {}, std::size_t spare_bytes = 0);
  const PassInputs& host_inputs() const { return host_inputs_; }
  void add_segment(int rows, int start, const SharedBlock& state_in, const SharedBlock& state_out,
                   std::span<const SharedBlock> pages);
  /// Has the stateful ops take only the first `rows` of the last segment, in a replay.
  void shorten_segment(int rows);
  /// Adds the next of the shape's legs, which starts after `start` tokens of the last segment's sequence.
  void add_leg(int start, const SharedBlock& state_in, const SharedBlock& state_out);
  /// `write_ngrams` returns when that input is filled, if the pass has it. A wide pass calls it only when the layers
  /// before are under way.
  void run(Probe* probe = nullptr, const std::function<void()>& write_ngrams = {});

  /// Only the last stage has logits, and only the others a residual to hand on. Logits are read a slice at a time, in
  /// order, from picked row `first`; the span lasts until the next read.
  std::span<float> read_logits(int first, Probe* probe);
  /// One for each sample. They last until the next pass that has some.
  std::span<const TokenChoice> choices() const { return {choices_, sample_count_}; }
  void read_residual(float* to);
  void read_cell_taps(float* to);
  /// After the layer `shape.tapped_layers[index]`.
  std::span<float> read_tap(int index);
  /// On the device, until `end`.
  const float* residual() const { return activations_.residual; }
  const float* cell_taps() const { return cell_taps_; }
  std::span<std::uint8_t> spare_workspace() const { return workspace_.subspan(needs_.activation_bytes); }
  void end() { residence_.end_pass(); }

 private:
  void carve(Arena& arena);
  PassNeeds measure(bool recordable);
  void send_samples(std::span<const SampleRow> samples, std::span<std::uint8_t> on_device);
  /// Issues the pass, or with `first_logits` above 0 only the head again.
  void issue(Probe* probe, int first_logits, const std::function<void()>& before_ngrams = {});
  /// Uploads a part of the inputs.
  void send(const void* begin, const void* end);

  const ModelConfig& config_;
  LayerRange range_;
  StageRole role_;
  std::span<const int> drafter_taps_;  // the layers that a block drafter taps
  Residence& residence_;
  ParkingLot* parking_;
  Device& device_;
  StageWeights weights_;
  std::vector<ExpertBank> banks_;
  std::map<PassShape, PassNeeds> narrow_needs_;
  GrowingBuffer<std::uint8_t> sent_behind_samples_;
  TokenChoice* choices_ = nullptr;  // mapped

  // The pass in hand.
  PassShape shape_;
  PassNeeds needs_{};
  std::size_t sample_count_ = 0;
  std::span<std::uint8_t> workspace_;
  std::span<std::uint8_t> sent_;
  PassInputs host_inputs_{};
  PassInputs inputs_{};
  Activations activations_{};
  float* cell_taps_ = nullptr;
  struct {
    int segments;
    int rows;
    int pages;
    int legs;
  } added_{};
};

}  // namespace varve
