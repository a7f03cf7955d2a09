#pragma once

#include "model/weights.h"

namespace varve {

/// The model's equations, as ops on one device for one batch. Each block reads `block_input` and leaves
/// `block_output`, which the next read adds to the residual on its way.
class Layers {
 public:
  Layers(Device& device, const ModelConfig& config, const PassShape& shape, const PassInputs& inputs,
         const Activations& activations);

  /// Starts every stream as the token's embedding.
  void embed();
  /// Starts the residual as cells of the draft layer. A model of one stream first reads what they follow as its head
  /// would, through `head_norm`.
  void enter_cells(const DraftWeights& weights, const CellValues& cells, const float* head_norm);
  /// For the experts of the layers that follow.
  void set_host_busy(bool busy) { host_is_busy_ = busy; }
  void layer(const LayerWeights& weights);
  // The two halves of a layer.
  void mix(const LayerWeights& weights);
  void feed_forward(const LayerWeights& weights);
  /// Of an attention layer, only what it keeps for later tokens.
  void remember(const LayerWeights& weights);
  /// Brings the residual up to date, for whatever reads it without being a block.
  void settle();
  void copy_residual(float* to);
  /// For a block drafter: the mean of the streams, of the rows that get cells. Those of `to` are `stride` apart.
  void tap(BlockDraftOps& ops, float* to, int stride);
  /// The logits of the picked rows from the `first` on, as many as a slice holds.
  void head(const HeadWeights& weights, int first);
  /// Chooses a token from each row of those logits.
  void sample(const HeadWeights& weights, TokenChoice* choices);

  /// Advances the layer's state as `layer` did in the last tentative pass, for the rows of this batch alone.
  void replay(const LayerWeights& weights);

 private:
  void read(const HyperWeights& weights, const Residual& residual, std::size_t held_scratch = 0);
  void block(const DeltaWeights& weights);
  void block(const AttentionWeights& weights);
  void block(const MixtureWeights& weights);
  void block(const FeedForward& weights);
  void attend(const AttentionWeights& weights, float* out);
  void ngram_embedding(const NgramWeights& weights);

  // The three ops that have a state.
  void delta_net(const DeltaWeights& weights, const DeltaInputs& inputs);
  void select_blocks(const AttentionWeights& weights, const IndexInputs& inputs, std::int32_t* blocks);
  void ngram_mix(const NgramWeights& weights, const NgramInputs& inputs, float* residual);

  /// Calls `issue(batch, first_row)` for each leg of the pass, or else once for all of it.
  template <class Issue>
  void for_each_leg(const Issue& issue) const;
  void project(const float* input, std::initializer_list<Projection> parts);
  bool tentative() const { return shape_.kind == PassShape::Kind::kTentative; }
  bool replaying() const { return shape_.kind == PassShape::Kind::kReplay; }

  Device& device_;
  const ModelConfig& config_;
  const PassShape& shape_;
  const PassInputs& inputs_;
  const Activations& a_;
  int rows_;
  Batch batch_;
  Residual residual_;
  BlockOutput pending_{};
  int reads_ = 0;
  bool host_is_busy_ = false;
};

}  // namespace varve
