#include "model/block_weights.h"

#include <string>
#include <utility>

#include "ops/block_draft.h"

namespace varve {
namespace {

class BlockPlacer {
 public:
  BlockPlacer(const ModelFile& file, const BlockConfig& config, Arena& memory)
      : config_(config), width_(config.width), tensors_(file), memory_(memory) {}

  BlockWeights place() && {
    weights_.context = matrix("fc.weight", config_.tap_width(), width_);
    weights_.context_norm = vector("enc.output_norm.weight", {width_});
    static_assert(sizeof(float) * kCellHeadSize % kDeviceAlignment == 0, "the norms of keys lie end to end");
    for (int layer = 0; layer < config_.layers; ++layer) {
      weights_.layers.push_back({.key_norm = vector(message("blk.{}.attn_k_norm.weight", layer), {kCellHeadSize})});
    }
    weights_.key_norms = weights_.layers.front().key_norm;
    for (int layer = 0; layer < config_.layers; ++layer) place_layer(message("blk.{}.", layer), weights_.layers[layer]);
    weights_.output_norm = vector("output_norm.weight", {width_});
    weights_.selector_hidden = matrix("selector_hidden.weight", width_, config_.selector_rank);
    for (const char* table : {kPredecessorTensor, kSuccessorTensor}) {
      tensors_.take(table, {config_.selector_rank, config_.vocabulary});
    }
    if (const Tensor* tensor = tensors_.leftover()) {
      fail("{}: tensor {} is no part of DFlash2, so the file holds another kind of drafter. Use a DFlash2 file.",
           tensor->path().string(), tensor->name());
    }
    return std::move(weights_);
  }

 private:
  void place_layer(const std::string& prefix, BlockLayerWeights& layer) {
    const int all_heads = config_.heads * kCellHeadSize, kv_width = config_.kv_heads * kCellHeadSize;
    const int hidden = config_.feed_forward_width;
    layer.around_attention = around(prefix + "attn");
    layer.query = matrix(prefix + "attn_q.weight", width_, all_heads);
    layer.key = matrix(prefix + "attn_k.weight", width_, kv_width);
    layer.value = matrix(prefix + "attn_v.weight", width_, kv_width);
    layer.out = matrix(prefix + "attn_output.weight", all_heads, width_);
    layer.query_norm = vector(prefix + "attn_q_norm.weight", {kCellHeadSize});
    layer.around_feed_forward = around(prefix + "ffn");
    layer.feed_forward = {.gate = matrix(prefix + "ffn_gate.weight", width_, hidden),
                          .up = matrix(prefix + "ffn_up.weight", width_, hidden),
                          .down = matrix(prefix + "ffn_down.weight", hidden, width_)};
  }

  ConvolvedWeights around(const std::string& half) {
    const std::string base = half + "_conv_base";
    return {.norm = vector(half + "_norm.weight", {width_}),
            .base = vector(tensors_.contains(base + ".weight") ? base + ".weight" : base, {width_, 2, 2}),
            .shifts = matrix(half + "_conv_proj.weight", width_, config_.shift_width())};
  }

  Matrix matrix(const std::string& name, int columns, int rows) {
    const Tensor& source = tensors_.take(name, {columns, rows});
    const Matrix shape = matrix_shape(source.type(), rows, columns);
    const Matrix target = shape.at(memory_.take<std::uint8_t>(shape.bytes()));
    weights_.loads.emplace_back(MatrixLoad{{&source, 0, rows}, target});
    return target;
  }

  const float* vector(const std::string& name, const Shape& shape) {
    const Tensor& source = tensors_.take_vector(name, shape);
    auto* target = memory_.take<float>(source.elements());
    weights_.loads.emplace_back(VectorLoad{&source, target});
    return target;
  }

  const BlockConfig& config_;
  int width_;
  TensorTable tensors_;
  Arena& memory_;
  BlockWeights weights_{};
};

}  // namespace

BlockWeights place_block_weights(const ModelFile& file, const BlockConfig& config, Arena& memory) {
  return BlockPlacer(file, config, memory).place();
}

}  // namespace varve
