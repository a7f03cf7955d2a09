#include "model/weights.h"

#include <algorithm>
#include <string>
#include <utility>

#include "model/shortlist.h"

namespace varve {
namespace {

ExpertRows of_each_expert(const TensorRows& source) { return {source.tensor, source.first_row, source.rows}; }

class WeightPlacer {
 public:
  WeightPlacer(const ModelConfig& config, KvType kv_type, TensorTable& tensors, Arena& memory)
      : config_(config), width_(config.width), kv_type_(kv_type), tensors_(tensors), memory_(memory) {}

  StageWeights place(LayerRange range) && {
    for (int index = range.first; index < range.end; ++index) stage_.layers.push_back(layer(index, index));
    if (range.end == config_.layers()) stage_.head = head();
    return std::move(stage_);
  }

  StageWeights place_draft(int block) && {
    stage_.layers.push_back(layer(0, block));
    const TensorRows both = rows("nextn.eh_proj.weight", 2 * width_, width_);
    stage_.draft = {
        .embedding_norm = vector("nextn.enorm.weight", {width_}),
        .hidden_norm = per_stream("nextn.hnorm.weight"),
        .embedding = square_of(both, 0),
        .hidden = square_of(both, width_),
        .head_read = config_.hyper_rank > 0 ? final_read("nextn.hc_head") : norm_read("nextn.shared_head_norm.weight"),
        .carried = memory_.take<float>(std::size_t{kNarrowRows} * config_.residual_width())};
    return std::move(stage_);
  }

 private:
  bool is_llama() const { return config_.architecture == "llama"; }

  LayerWeights layer(int index, int block) {
    prefix_ = message("blk.{}.", block);
    const bool hyper = config_.hyper_rank > 0;
    const char* second_norm = is_llama() ? "ffn_norm.weight" : "post_attention_norm.weight";
    LayerWeights weights{};
    if (config_.ngram && config_.ngram->layer == index) weights.ngram = ngram();
    weights.mixer_read = hyper ? block_read("hc_attn") : norm_read("attn_norm.weight");
    if (config_.mixers[index] == Mixer::kDeltaNet) {
      weights.mixer = delta_net();
    } else {
      weights.mixer = attention();
    }
    weights.feed_forward_read = hyper ? block_read("hc_ffn") : norm_read(second_norm);
    if (config_.experts.count > 0) {
      weights.feed_forward = mixture();
    } else {
      weights.feed_forward = feed_forward("", config_.feed_forward_width);
    }
    return weights;
  }

  HeadWeights head() {
    prefix_.clear();
    const char* output = tensors_.contains("output.weight") ? "output.weight" : kEmbeddingTensor;
    return {config_.hyper_rank > 0 ? final_read("output_hc") : norm_read("output_norm.weight"),
            after_its_last_rows(rows(output, width_, config_.vocabulary))};
  }

  /// As a Shortlist needs it.
  Matrix after_its_last_rows(const TensorRows& source) {
    const int count = Shortlist::repeated_rows(source.rows);
    const TensorRows last{source.tensor, source.rows - count, count};
    const Matrix shape = shape_of(last);
    memory_.take<std::uint8_t>(shape.bytes());
    const auto* end = memory_.take<std::uint8_t>(0);
    stage_.loads.emplace_back(MatrixLoad{last, shape.at(end - shape.bytes())});
    return matrix(source);
  }

  HyperWeights norm_read(const std::string& name) { return {.norm = vector(name, {width_})}; }

  HyperWeights block_read(const std::string& name) {
    const auto [down, inject] = pair({name + "_down.weight", name + "_inject.weight", name + "_down_inject.weight"},
                                     config_.residual_width(), config_.hyper_rank, config_.streams);
    return {.norm = per_stream(name + "_norm.weight"),
            .down = matrix(down),
            .up = matrix(name + "_up.weight", config_.hyper_rank, config_.residual_width()),
            .inject = matrix(inject)};
  }

  HyperWeights final_read(const std::string& name) {
    return {.norm = per_stream(name + "_norm.weight"),
            .down = matrix(name + "_down.weight", config_.residual_width(), config_.hyper_rank),
            .up = matrix(name + "_up.weight", config_.hyper_rank, config_.residual_width())};
  }

  DeltaWeights delta_net() {
    const DeltaConfig& delta = config_.delta;
    const auto [qkv, z] = pair({"attn_qkv.weight", "attn_gate.weight", "attn_qkv_gate.weight"}, width_,
                               delta.channels(), delta.value_width());
    const auto [beta, alpha] = pair({"ssm_beta.weight", "ssm_alpha.weight", "ssm_beta_alpha.weight"}, width_,
                                    delta.value_heads, delta.value_heads);
    return {.qkv = matrix(qkv),
            .z = matrix(z),
            .alpha = matrix(alpha),
            .beta = matrix(beta),
            .out = matrix("ssm_out.weight", delta.value_width(), width_),
            .convolution = vector("ssm_conv1d.weight", {kConvolutionTaps, delta.channels()}),
            .decay = vector("ssm_a", {delta.value_heads}),
            .alpha_bias = vector("ssm_dt.bias", {delta.value_heads}),
            .norm = vector("ssm_norm.weight", {kDeltaHeadSize}),
            .state_offset = state(DeltaNet{.key_heads = delta.key_heads, .value_heads = delta.value_heads}),
            .kept = carve_delta_inputs(config_, kNarrowRows, memory_)};
  }

  AttentionWeights attention() {
    const AttentionConfig& heads = config_.attention;
    AttentionWeights weights{.query_gate = rotated_matrix("attn_q.weight", heads.query_gate_width()),
                             .key = rotated_matrix("attn_k.weight", heads.kv_width()),
                             .value = matrix("attn_v.weight", width_, heads.kv_width()),
                             .out = matrix("attn_output.weight", heads.width(), width_),
                             .kv = part_of_page()};
    if (heads.normalised) {
      weights.query_norm = vector("attn_q_norm.weight", {heads.head_size});
      weights.key_norm = vector("attn_k_norm.weight", {heads.head_size});
    }
    if (heads.index_heads > 0) weights.index = indexer();
    return weights;
  }

  IndexWeights indexer() {
    return {.query = matrix("indexer.q_proj.weight", width_, config_.attention.index_heads * kIndexHeadSize),
            .key = matrix("indexer.k_proj.weight", width_, kIndexHeadSize),
            .query_norm = vector("indexer.q_norm.weight", {kIndexHeadSize}),
            .key_norm = vector("indexer.k_norm.weight", {kIndexHeadSize}),
            .state_offset = state(SelectBlocks{.batch = {.rotary_dims = config_.rotary.dims}}),
            .kept = carve_index_inputs(config_, kNarrowRows, memory_)};
  }

  FeedForward feed_forward(const std::string& suffix, int hidden) {
    return {.gate = matrix("ffn_gate" + suffix + ".weight", width_, hidden),
            .up = matrix("ffn_up" + suffix + ".weight", width_, hidden),
            .down = matrix("ffn_down" + suffix + ".weight", hidden, width_)};
  }

  MixtureWeights mixture() {
    const ExpertsConfig& experts = config_.experts;
    const auto [gate, up] = pair({"ffn_gate_exps.weight", "ffn_up_exps.weight", "ffn_gate_up_exps.weight"}, width_,
                                 experts.width, experts.width, experts.count);
    const TensorRows down = rows("ffn_down_exps.weight", experts.width, width_, experts.count);
    return {.router = router("ffn_gate_inp.weight", experts.count),
            .shared_router = router("ffn_gate_inp_shexp.weight", 1),
            .shared = feed_forward("_shexp", experts.shared_width),
            .source = {experts.count, of_each_expert(gate), of_each_expert(up), of_each_expert(down)},
            .bank = {.experts = experts.count, .shape = {shape_of(gate), shape_of(up), shape_of(down)}}};
  }

  NgramWeights ngram() {
    const NgramConfig& ngram = *config_.ngram;
    const NgramMix mix{.residual = {.streams = config_.streams, .width = width_}, .dilation = ngram.longest()};
    return {.key = matrix("ple_key.weight", ngram.width(), config_.residual_width()),
            .value = matrix("ple_value.weight", ngram.width(), width_),
            .key_norm = per_stream("ple_norm_key.weight"),
            .query_norm = per_stream("ple_norm_query.weight"),
            .convolution_norm = per_stream("ple_norm_conv.weight"),
            .convolution = vector("ple_conv1d.weight", {kNgramTaps, config_.residual_width()}),
            .state_offset = state(mix),
            .kept = carve_ngram_inputs(config_, kNarrowRows, memory_),
            .kept_residual = memory_.take<float>(std::size_t{kNarrowRows} * config_.residual_width())};
  }

  template <class Op>
  std::size_t state(const Op& op) {
    return std::exchange(stage_.state_bytes, stage_.state_bytes + round_up(op.state_bytes(), kDeviceAlignment));
  }

  KvLayout part_of_page() {
    const KvLayout kv{stage_.page_bytes, kv_type_, config_.attention.kv_heads, config_.attention.head_size};
    stage_.page_bytes = kv.end(config_.attention.index_heads > 0);
    return kv;
  }

  TensorRows rows(const std::string& name, int columns, int count, int experts = 1) {
    return {&tensors_.take(prefix_ + name, {columns, count, experts}), 0, count};
  }

  TensorPair pair(const PairNames& names, int columns, int first_rows, int second_rows, int experts = 1) {
    return tensors_.take_pair({prefix_ + names.first, prefix_ + names.second, prefix_ + names.merged}, columns,
                              first_rows, second_rows, experts);
  }

  static Matrix shape_of(const TensorRows& source) {
    return matrix_shape(source.tensor->type(), source.rows, static_cast<int>(source.tensor->columns()));
  }

  Matrix matrix(const TensorRows& source, const Matrix& shape) {
    const Matrix target = shape.at(memory_.take<std::uint8_t>(shape.bytes()));
    stage_.loads.emplace_back(MatrixLoad{source, target});
    return target;
  }
  Matrix matrix(const TensorRows& source) { return matrix(source, shape_of(source)); }
  Matrix matrix(const std::string& name, int columns, int count) { return matrix(rows(name, columns, count)); }

  Matrix rotated_matrix(const std::string& name, int count) {
    const Matrix target = matrix(name, width_, count);
    if (is_llama()) std::get<MatrixLoad>(stage_.loads.back()).interleaved_head = config_.attention.head_size;
    return target;
  }

  /// As many columns as there are rows. They are widened if the cut would go through a block.
  Matrix square_of(const TensorRows& source, int first_column) {
    const WeightType type = source.tensor->type();
    const bool whole_blocks = source.rows % info_of(type).block_weights == 0;
    const Matrix target = matrix(source, matrix_shape(whole_blocks ? type : WeightType::F32, source.rows, source.rows));
    std::get<MatrixLoad>(stage_.loads.back()).first_column = first_column;
    return target;
  }

  /// A quantised matrix would meet rounded activations, and near-ties between experts would go astray.
  Matrix router(const std::string& name, int count) {
    const TensorRows source = rows(name, width_, count);
    return is_quantised(source.tensor->type()) ? matrix(source, matrix_shape(WeightType::F32, count, width_))
                                               : matrix(source);
  }

  const float* vector(const std::string& name, const Shape& shape) {
    const Tensor& source = tensors_.take_vector(prefix_ + name, shape);
    auto* target = memory_.take<float>(source.elements());
    stage_.loads.emplace_back(VectorLoad{&source, target});
    return target;
  }

  const float* per_stream(const std::string& name) { return vector(name, {width_, config_.streams}); }

  const ModelConfig& config_;
  int width_;
  KvType kv_type_;
  TensorTable& tensors_;
  Arena& memory_;
  std::string prefix_;
  StageWeights stage_;
};

}  // namespace

StageWeights place_weights(const ModelConfig& config, LayerRange range, KvType kv_type, TensorTable& tensors,
                           Arena& memory) {
  return WeightPlacer(config, kv_type, tensors, memory).place(range);
}

StageWeights place_draft_weights(const DraftConfig& config, KvType kv_type, TensorTable& tensors, Arena& memory) {
  return WeightPlacer(config.model, kv_type, tensors, memory).place_draft(config.block);
}

void check_embedding(const ModelConfig& config, TensorTable& tensors) {
  tensors.take(kEmbeddingTensor, {config.width, config.vocabulary});
}

void check_ngram_table(const ModelFile& file, const NgramConfig& ngram, TensorTable& tensors) {
  std::int64_t rows = file.tensor(kNgramTensor).rows();  // it may be padded
  for (const NgramHash::Head& head : ngram.hash.heads) {
    rows = std::max(rows, static_cast<std::int64_t>(head.offset + head.size));
  }
  tensors.take(kNgramTensor, {ngram.row_width, rows});
}

}  // namespace varve
