#include "model/block_layers.h"

#include <cmath>
#include <complex>

namespace varve {

CellMaking carve_cell_making(const BlockConfig& config, int rows, Arena& arena) {
  const auto floats = [&](std::size_t width) { return arena.take<float>(rows * width); };
  const int of_all_layers = config.layers * config.kv_heads * kCellHeadSize;
  return {.rows = rows,
          .places = arena.take<CellPlace>(rows),
          .rotary = floats(kCellHeadSize),
          .input_bytes = arena.used(),
          .context = floats(config.width),
          .normalised = floats(config.width),
          .keys = floats(of_all_layers),
          .values = floats(of_all_layers)};
}

BlockValues carve_block_values(const BlockConfig& config, BlockRows rows, Arena& arena) {
  const auto floats = [&](std::size_t width) { return arena.take<float>(rows.all() * width); };
  const int all_heads = config.heads * kCellHeadSize, kv_width = config.kv_heads * kCellHeadSize;
  return {.rows = rows,
          .contexts = arena.take<BlockContext>(rows.blocks),
          .embedding_of_row = arena.take<std::int32_t>(rows.all()),
          .rotary = floats(kCellHeadSize),
          .embeddings = arena.take<float>((rows.blocks + std::size_t{1}) * config.width),
          .input_bytes = arena.used(),
          .residual = floats(config.width),
          .normalised = floats(config.width),
          .shifts = floats(config.shift_width()),
          .input = floats(config.width),
          .output = floats(config.width),
          .queries = floats(all_heads),
          .keys = floats(kv_width),
          .values = floats(kv_width),
          .mixed = floats(all_heads),
          .gate = floats(config.feed_forward_width),
          .up = floats(config.feed_forward_width),
          .hidden = floats(config.feed_forward_width),
          .logits = floats(config.vocabulary),
          .selector_hidden = floats(config.selector_rank)};
}

CellRing ring_of(const BlockConfig& config) { return {config.layers, config.kv_heads, config.slots()}; }

float* write_block_rotary(const BlockConfig& config, int first_position, int rows, float* out) {
  constexpr int kPairs = kCellHeadSize / 2;
  const double ratio = std::pow(config.rotary_base, -1.0 / kPairs);
  double frequency = 1;
  for (int pair = 0; pair < kPairs; ++pair, frequency *= ratio) {
    const std::complex<double> step = std::polar(1.0, frequency);
    std::complex<double> turn = std::polar(1.0, first_position * frequency);
    for (int row = 0; row < rows; ++row, turn *= step) {
      out[row * kCellHeadSize + pair] = static_cast<float>(turn.real());
      out[row * kCellHeadSize + kPairs + pair] = static_cast<float>(turn.imag());
    }
  }
  return out + rows * kCellHeadSize;
}

void BlockLayers::make_cells(const CellMaking& cells, const float* taps) {
  const int rows = cells.rows;
  device_.begin_stage("drafter cells");
  device_.project({rows, taps, 1, {{weights_.context, cells.context}}});
  device_.norm_read(
      {{cells.context, rows, 1, config_.width}, {}, config_.epsilon, weights_.context_norm, cells.normalised});
  Project op{.rows = rows, .input = cells.normalised};
  for (int part = 0; part < 2 * config_.layers; ++part) {
    const BlockLayerWeights& layer = weights_.layers[part / 2];
    const std::size_t at = static_cast<std::size_t>(part / 2) * rows * layer.key.rows;
    op.parts[op.count++] =
        part % 2 == 0 ? Projection{layer.key, cells.keys + at} : Projection{layer.value, cells.values + at};
    if (op.count < kMaxProjections && part + 1 < 2 * config_.layers) continue;
    device_.project(op);
    op.count = 0;
  }
  ops_.store_cells({.ring = ring_of(config_),
                    .rows = rows,
                    .epsilon = config_.epsilon,
                    .places = cells.places,
                    .rotary = cells.rotary,
                    .key_norms = weights_.key_norms,
                    .keys = cells.keys,
                    .values = cells.values});
}

void BlockLayers::guess(const BlockValues& v, const Matrix& output, const BlockResults& results) {
  const int rows = v.rows.all();
  device_.begin_stage("embedding");
  device_.copy_rows({rows, config_.width, 1, v.embedding_of_row, v.embeddings, v.residual});
  Convolution pending{.width = config_.width};
  for (int index = 0; index < config_.layers; ++index) {
    const BlockLayerWeights& layer = weights_.layers[index];
    pending = enter(v, layer.around_attention, pending);
    attend(v, index);
    pending = enter(v, layer.around_feed_forward, pending);
    feed_forward(v, layer.feed_forward);
  }
  device_.begin_stage("head");
  ops_.convolved_read({v.rows, pending, v.residual, config_.epsilon, weights_.output_norm, v.normalised});
  device_.project({rows, v.normalised, 2, {{output, v.logits}, {weights_.selector_hidden, v.selector_hidden}}});
  device_.begin_stage("candidates");
  device_.copy_rows({rows, config_.selector_rank, 1, nullptr, v.selector_hidden, results.selector_hidden});
  ops_.find_candidates({rows, config_.vocabulary, v.logits, results.candidates});
}

Convolution BlockLayers::enter(const BlockValues& v, const ConvolvedWeights& weights, const Convolution& pending) {
  const int width = config_.width, stride = config_.shift_width();
  const auto convolution = [&](int side, const float* z) {
    return Convolution{
        width, config_.convolution_group, weights.base + side * 2 * width, v.shifts + side * stride / 2, stride, z};
  };
  device_.begin_stage("convolution");
  ops_.convolved_read({v.rows, pending, v.residual, config_.epsilon, weights.norm, v.normalised});
  device_.project({v.rows.all(), v.normalised, 1, {{weights.shifts, v.shifts}}});
  ops_.convolve({v.rows, convolution(0, v.normalised), v.input});
  return convolution(1, v.output);
}

void BlockLayers::attend(const BlockValues& v, int layer) {
  const BlockLayerWeights& w = weights_.layers[layer];
  device_.begin_stage("attention projections");
  device_.project({v.rows.all(), v.input, 3, {{w.query, v.queries}, {w.key, v.keys}, {w.value, v.values}}});
  device_.begin_stage("attention");
  ops_.attend_blocks({.rows = v.rows,
                      .ring = ring_of(config_),
                      .layer = layer,
                      .heads = config_.heads,
                      .window = config_.window,
                      .epsilon = config_.epsilon,
                      .contexts = v.contexts,
                      .rotary = v.rotary,
                      .query_norm = w.query_norm,
                      .key_norm = w.key_norm,
                      .queries = v.queries,
                      .keys = v.keys,
                      .values = v.values,
                      .out = v.mixed});
  device_.begin_stage("attention output");
  device_.project({v.rows.all(), v.mixed, 1, {{w.out, v.output}}});
}

void BlockLayers::feed_forward(const BlockValues& v, const FeedForward& w) {
  const int rows = v.rows.all();
  device_.begin_stage("feed-forward");
  device_.project({rows, v.input, 2, {{w.gate, v.gate}, {w.up, v.up}}});
  device_.swiglu({rows, config_.feed_forward_width, v.gate, v.up, v.hidden});
  device_.project({rows, v.hidden, 1, {{w.down, v.output}}});
}

}  // namespace varve
