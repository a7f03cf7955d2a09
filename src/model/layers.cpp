#include "model/layers.h"

#include <algorithm>

#include "ops/block_draft.h"

namespace varve {

Layers::Layers(Device& device, const ModelConfig& config, const PassShape& shape, const PassInputs& inputs,
               const Activations& activations)
    : device_(device),
      config_(config),
      shape_(shape),
      inputs_(inputs),
      a_(activations),
      rows_(shape.rows),
      batch_{.rows = shape.rows,
             .segment_count = shape.segments,
             .context_bound = shape.context_bound,
             .segments = inputs.segments,
             .segment_of_row = inputs.segment_of_row,
             .rotary = inputs.rotary,
             .rotary_dims = config.rotary.dims},
      residual_{activations.residual, shape.rows, config.streams, config.width} {}

void Layers::embed() {
  device_.begin_stage("embedding");
  device_.copy_rows({rows_, config_.width, config_.streams, nullptr, inputs_.entering, residual_.values});
}

void Layers::enter_cells(const DraftWeights& w, const CellValues& cells, const float* head_norm) {
  const auto normalise = [this](float* values, int width, const float* weight, float* out) {
    device_.norm_read({{values, rows_, 1, width}, {}, config_.epsilon, weight, out});
  };
  device_.begin_stage("draft input");
  float* followed = cells.followed;
  if (config_.hyper_rank == 0) {
    normalise(followed, config_.width, head_norm, residual_.values);
    followed = residual_.values;
  }
  normalise(followed, config_.residual_width(), w.hidden_norm, cells.normalised);
  device_.project({rows_ * config_.streams, cells.normalised, 1, {{w.hidden, residual_.values}}});
  normalise(inputs_.entering, config_.width, w.embedding_norm, a_.block_input);
  project(a_.block_input, {{w.embedding, a_.block_output}});
  pending_ = {a_.block_output, nullptr};
}

void Layers::layer(const LayerWeights& weights) {
  mix(weights);
  feed_forward(weights);
}

void Layers::mix(const LayerWeights& weights) {
  if (weights.ngram) ngram_embedding(*weights.ngram);
  read(weights.mixer_read, residual_);
  std::visit([this](const auto& mixer) { block(mixer); }, weights.mixer);
  pending_.values = a_.block_output;
}

void Layers::feed_forward(const LayerWeights& weights) {
  read(weights.feed_forward_read, residual_);
  std::visit([this](const auto& network) { block(network); }, weights.feed_forward);
  pending_.values = a_.block_output;
}

void Layers::remember(const LayerWeights& weights) {
  const auto& w = std::get<AttentionWeights>(weights.mixer);
  const auto& a = a_.attention;
  read(weights.mixer_read, residual_);
  device_.hold_scratch(a.bytes);
  device_.begin_stage("attention projections");
  if (w.index) {
    project(a_.block_input, {{w.key, a.keys}, {w.value, a.values}, {w.index->key, a.index.keys}});
    select_blocks(w, a.index, nullptr);
  } else {
    project(a_.block_input, {{w.key, a.keys}, {w.value, a.values}});
  }
  attend(w, nullptr);
}

void Layers::settle() {
  if (pending_.values == nullptr) return;
  device_.begin_stage("residual write");
  device_.residual_write({residual_, pending_});
  pending_ = {};
}

void Layers::copy_residual(float* to) {
  settle();
  device_.copy_rows({rows_, config_.residual_width(), 1, nullptr, residual_.values, to});
}

void Layers::tap(BlockDraftOps& ops, float* to, int stride) {
  device_.begin_stage("drafter taps");
  ops.tap_residual({residual_, pending_, shape_.cell_rows, inputs_.cell_rows, to, stride});
}

void Layers::head(const HeadWeights& weights, int first) {
  Residual picked = residual_;
  picked.rows = std::min(shape_.picked_rows - first, kLogitSliceRows);
  if (picked.rows < rows_) {
    settle();
    picked.values = a_.head.residual;
    device_.begin_stage("head");
    device_.copy_rows(
        {picked.rows, config_.residual_width(), 1, inputs_.picked_rows + first, residual_.values, picked.values});
  }
  read(weights.read, picked, a_.head.bytes);
  device_.begin_stage("head");
  device_.project({picked.rows, a_.block_input, 1, {{weights.output, a_.head.logits}}});
}

void Layers::sample(const HeadWeights& weights, TokenChoice* choices) {
  device_.begin_stage("sampling");
  device_.sample({.rows = shape_.picked_rows,
                  .vocabulary = weights.output.rows,
                  .logits = a_.head.logits,
                  .settings = inputs_.samples,
                  .logprobs = shape_.choices == PassShape::Choices::kWithLogprobs,
                  .choices = choices});
}

void Layers::read(const HyperWeights& weights, const Residual& residual, std::size_t held_scratch) {
  device_.hold_scratch(held_scratch);
  if (config_.hyper_rank == 0) {
    device_.begin_stage("norm");
    device_.norm_read({residual, pending_, config_.epsilon, weights.norm, a_.block_input});
    pending_ = {};
    return;
  }
  float* stream_weights = a_.stream_weights[reads_++ % 2];
  device_.begin_stage("hyper read");
  device_.hyper_read({residual, pending_.values != nullptr ? pending_ : BlockOutput{}, config_.epsilon, weights,
                      a_.block_input, stream_weights});
  pending_ = {nullptr, stream_weights};
}

void Layers::block(const DeltaWeights& w) {
  const DeltaInputs& in = tentative() ? w.kept : a_.delta.inputs;
  device_.hold_scratch(a_.delta.bytes);
  device_.begin_stage("delta projections");
  project(a_.block_input, {{w.qkv, in.qkv}, {w.z, in.z}, {w.alpha, in.alpha}, {w.beta, in.beta}});
  delta_net(w, in);
  device_.begin_stage("delta output");
  project(a_.delta.mixed, {{w.out, a_.block_output}});
}

void Layers::block(const AttentionWeights& w) {
  const auto& a = a_.attention;
  const Projection queries_gates{w.query_gate, a.queries_gates};
  const Projection keys{w.key, a.keys};
  const Projection values{w.value, a.values};
  device_.hold_scratch(a.bytes);
  device_.begin_stage("attention projections");
  if (w.index) {
    const IndexInputs& index = tentative() ? w.index->kept : a.index;
    project(a_.block_input, {queries_gates, keys, values, {w.index->query, index.queries}, {w.index->key, index.keys}});
    select_blocks(w, index, a.blocks);
  } else {
    project(a_.block_input, {queries_gates, keys, values});
  }
  attend(w, a.mixed);
  device_.begin_stage("attention output");
  project(a.mixed, {{w.out, a_.block_output}});
}

void Layers::attend(const AttentionWeights& w, float* out) {
  const auto& a = a_.attention;
  const bool sparse = w.index && shape_.context_bound / kBlockTokens > config_.attention.block_budget;
  device_.begin_stage("attention");
  device_.attend({.batch = batch_,
                  .kv = w.kv,
                  .heads = config_.attention.heads,
                  .budget = config_.attention.block_budget,
                  .epsilon = config_.epsilon,
                  .query_norm = w.query_norm,
                  .key_norm = w.key_norm,
                  .queries_gates = a.queries_gates,
                  .keys = a.keys,
                  .values = a.values,
                  .blocks = sparse ? a.blocks : nullptr,
                  .out = out,
                  .gated = config_.attention.gated});
}

void Layers::block(const MixtureWeights& w) {
  const auto& a = a_.experts;
  device_.hold_scratch(a.bytes);
  device_.mixture({rows_, a_.block_input, 2, {{w.router, a.scores}, {w.shared_router, a.shared_scores}}},
                  {rows_, config_.experts.count, config_.experts.used, a.scores, a.routes},
                  {.rows = rows_,
                   .used = config_.experts.used,
                   .bank = w.bank,
                   .shared = w.shared,
                   .input = a_.block_input,
                   .routes = a.routes,
                   .shared_scores = a.shared_scores,
                   .out = a_.block_output,
                   .host_is_busy = host_is_busy_});
}

void Layers::block(const FeedForward& w) {
  const auto& a = a_.dense;
  device_.hold_scratch(a.bytes);
  device_.begin_stage("feed-forward");
  project(a_.block_input, {{w.gate, a.gate}, {w.up, a.up}});
  device_.swiglu({rows_, config_.feed_forward_width, a.gate, a.up, a.hidden});
  project(a.hidden, {{w.down, a_.block_output}});
}

void Layers::ngram_embedding(const NgramWeights& w) {
  const NgramInputs& in = tentative() ? w.kept : a_.ngram.inputs;
  settle();
  device_.hold_scratch(a_.ngram.bytes);
  device_.begin_stage("n-gram");
  if (tentative()) copy_residual(w.kept_residual);
  project(inputs_.ngram, {{w.key, in.key}, {w.value, in.value}});
  ngram_mix(w, in, residual_.values);
}

void Layers::replay(const LayerWeights& weights) {
  const auto own_rows = [this](float* kept, std::size_t width) { return kept + shape_.first_kept_row * width; };
  if (const auto& ngram = weights.ngram) {
    ngram_mix(*ngram, {own_rows(ngram->kept.key, config_.residual_width()), own_rows(ngram->kept.value, config_.width)},
              own_rows(ngram->kept_residual, config_.residual_width()));
  }
  if (const auto* delta = std::get_if<DeltaWeights>(&weights.mixer)) {
    delta_net(*delta, {.qkv = own_rows(delta->kept.qkv, config_.delta.channels()),
                       .z = own_rows(delta->kept.z, config_.delta.value_width()),
                       .alpha = own_rows(delta->kept.alpha, config_.delta.value_heads),
                       .beta = own_rows(delta->kept.beta, config_.delta.value_heads)});
  }
  if (const auto* attention = std::get_if<AttentionWeights>(&weights.mixer); attention != nullptr && attention->index) {
    const IndexInputs& kept = attention->index->kept;
    select_blocks(*attention,
                  {.queries = own_rows(kept.queries, config_.attention.index_heads * std::size_t{kIndexHeadSize}),
                   .keys = own_rows(kept.keys, kIndexHeadSize)},
                  nullptr);
  }
}

template <class Issue>
void Layers::for_each_leg(const Issue& issue) const {
  if (shape_.leg_rows.empty()) return issue(batch_, 0);
  Batch leg = batch_;
  leg.segment_count = 1;
  leg.segments = inputs_.legs;
  leg.segment_of_row = inputs_.zeros;
  std::size_t first_row = 0;
  for (const int rows : shape_.leg_rows) {
    leg.rows = rows;
    leg.rotary = batch_.rotary + first_row * batch_.rotary_dims;
    issue(leg, first_row);
    ++leg.segments;
    first_row += rows;
  }
}

void Layers::delta_net(const DeltaWeights& w, const DeltaInputs& in) {
  device_.begin_stage("delta net");
  for_each_leg([&](const Batch& batch, std::size_t first) {
    device_.delta_net({.batch = batch,
                       .key_heads = config_.delta.key_heads,
                       .value_heads = config_.delta.value_heads,
                       .gate = config_.delta.gate,
                       .epsilon = config_.epsilon,
                       .state_offset = w.state_offset,
                       .convolution = w.convolution,
                       .decay = w.decay,
                       .alpha_bias = w.alpha_bias,
                       .norm = w.norm,
                       .qkv = in.qkv + first * config_.delta.channels(),
                       .z = in.z + first * config_.delta.value_width(),
                       .alpha = in.alpha + first * config_.delta.value_heads,
                       .beta = in.beta + first * config_.delta.value_heads,
                       .out = replaying() ? nullptr : a_.delta.mixed + first * config_.delta.value_width()});
  });
}

void Layers::select_blocks(const AttentionWeights& w, const IndexInputs& in, std::int32_t* blocks) {
  const IndexWeights& index = w.index.value();
  device_.begin_stage("indexer");
  for_each_leg([&](const Batch& batch, std::size_t first) {
    device_.select_blocks({.batch = batch,
                           .kv = w.kv,
                           .heads = config_.attention.index_heads,
                           .budget = config_.attention.block_budget,
                           .epsilon = config_.epsilon,
                           .state_offset = index.state_offset,
                           .query_norm = index.query_norm,
                           .key_norm = index.key_norm,
                           .queries = in.queries + first * config_.attention.index_heads * kIndexHeadSize,
                           .raw_keys = in.keys + first * kIndexHeadSize,
                           .blocks = blocks == nullptr ? nullptr : blocks + first * config_.attention.block_budget});
  });
}

void Layers::ngram_mix(const NgramWeights& w, const NgramInputs& in, float* residual) {
  device_.begin_stage("n-gram");
  for_each_leg([&](const Batch& batch, std::size_t first) {
    device_.ngram_mix(
        {.batch = batch,
         .residual = {residual + first * config_.residual_width(), batch.rows, config_.streams, config_.width},
         .dilation = config_.ngram.value().longest(),
         .epsilon = config_.epsilon,
         .state_offset = w.state_offset,
         .key_norm = w.key_norm,
         .query_norm = w.query_norm,
         .convolution_norm = w.convolution_norm,
         .convolution = w.convolution,
         .key = in.key + first * config_.residual_width(),
         .value = in.value + first * config_.width});
  });
}

void Layers::project(const float* input, std::initializer_list<Projection> parts) {
  Project op{.rows = rows_, .input = input, .count = static_cast<int>(parts.size())};
  std::ranges::copy(parts, op.parts);
  device_.project(op);
}

}  // namespace varve
