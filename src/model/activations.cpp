#include "model/activations.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "ops/device.h"

namespace varve {
namespace {

using std::size_t;

constexpr StageRole kDraftRole{.first = true, .has_ngram = false};

void carve_blocks(const ModelConfig& config, StageRole role, const PassShape& shape, Arena& arena, Activations& a) {
  const size_t rows = shape.rows;
  const auto floats = [&](size_t width) { return arena.take<float>(rows * width); };
  a.scratch_offset = arena.used();
  const auto end_block = [&] {
    const size_t bytes = arena.used() - a.scratch_offset;
    arena.restart_at(a.scratch_offset);
    return bytes;
  };
  a.delta = {carve_delta_inputs(config, rows, arena), floats(config.delta.value_width()), end_block()};
  a.attention = {.index = carve_index_inputs(config, rows, arena),
                 .queries_gates = floats(config.attention.query_gate_width()),
                 .keys = floats(config.attention.kv_width()),
                 .values = floats(config.attention.kv_width()),
                 .blocks = arena.take<std::int32_t>(rows * config.attention.block_budget),
                 .mixed = floats(config.attention.width()),
                 .bytes = end_block()};
  a.experts = {floats(config.experts.count), floats(1), arena.take<Route>(rows * config.experts.used), end_block()};
  const size_t hidden = config.feed_forward_width;
  a.dense = {floats(hidden), floats(hidden), floats(hidden), end_block()};
  if (role.has_ngram) a.ngram = {carve_ngram_inputs(config, rows, arena), end_block()};
  const size_t slice = std::min(shape.picked_rows, kLogitSliceRows);
  a.head = {arena.take<float>(slice * config.residual_width()), arena.take<float>(slice * config.vocabulary),
            end_block()};
}

}  // namespace

int context_bound(const ModelConfig& config, int rows, int longest) {
  constexpr int kLongestUsualContext = 1 << 18;  // a narrow pass has scratch memory for all of its bound
  if (rows > kNarrowRows) return longest;
  return static_cast<int>(
      std::bit_ceil<unsigned>(std::max(longest, std::min(config.context_length, kLongestUsualContext))));
}

std::uint64_t new_pass_key() {
  static std::atomic<std::uint64_t> next = 0;
  return next++;
}

PassInputs carve_inputs(const ModelConfig& config, StageRole role, const PassShape& shape, Arena& arena) {
  const size_t rows = shape.rows;
  const size_t new_rows = shape.kind == PassShape::Kind::kReplay ? 0 : rows;
  const size_t pages = ceil_div(shape.context_bound, kPageTokens);
  return {.segments = arena.take<Segment>(shape.segments),
          .segment_of_row = arena.take<std::int32_t>(rows),
          .legs = arena.take<Segment>(shape.leg_rows.size()),
          .zeros = arena.take<std::int32_t>(shape.leg_rows.empty() ? 0 : rows),
          .picked_rows = arena.take<std::int32_t>(shape.picked_rows),
          .samples = arena.take<SampleRow>(shape.choices == PassShape::Choices::kNone ? 0 : shape.picked_rows),
          .cell_rows = arena.take<std::int32_t>(shape.cell_rows),
          .rotary = arena.take<float>(rows * config.rotary.dims),
          .entering = arena.take<float>(new_rows * (role.first ? config.width : config.residual_width())),
          .cell_taps = arena.take<float>(role.first ? 0 : static_cast<size_t>(shape.cell_rows) * role.tap_width),
          .ngram = arena.take<float>(role.has_ngram ? new_rows * config.ngram->width() : 0),
          .pages = arena.take<std::uint8_t*>(shape.segments * pages)};
}

Activations carve_activations(const ModelConfig& config, StageRole role, const PassShape& shape, float* entering,
                              Arena& arena) {
  const size_t rows = shape.rows;
  const size_t residual_size = rows * config.residual_width();
  Activations a{.residual = role.first ? arena.take<float>(residual_size) : entering,
                .block_input = arena.take<float>(rows * config.width),
                .block_output = role.first ? entering : arena.take<float>(rows * config.width)};
  for (float*& weights : a.stream_weights) weights = arena.take<float>(rows * config.streams);
  a.taps.resize(shape.tapped_layers.size());
  for (float*& tap : a.taps) tap = arena.take<float>(residual_size);
  carve_blocks(config, role, shape, arena, a);
  return a;
}

PassInputs carve_cell_inputs(const ModelConfig& config, const PassShape& shape, Arena& arena) {
  return carve_inputs(config, kDraftRole, shape, arena);
}

CellValues carve_cells(const ModelConfig& config, const PassShape& shape, Arena& arena) {
  const size_t residual_size = static_cast<size_t>(shape.rows) * config.residual_width();
  const PassInputs inputs = carve_cell_inputs(config, shape, arena);
  return {.inputs = inputs,
          .followed = arena.take<float>(residual_size),
          .normalised = arena.take<float>(residual_size),
          .activations = carve_activations(config, kDraftRole, shape, inputs.entering, arena)};
}

DeltaInputs carve_delta_inputs(const ModelConfig& config, size_t rows, Arena& arena) {
  return {.qkv = arena.take<float>(rows * config.delta.channels()),
          .z = arena.take<float>(rows * config.delta.value_width()),
          .alpha = arena.take<float>(rows * config.delta.value_heads),
          .beta = arena.take<float>(rows * config.delta.value_heads)};
}

IndexInputs carve_index_inputs(const ModelConfig& config, size_t rows, Arena& arena) {
  if (config.attention.index_heads == 0) return {};
  return {.queries = arena.take<float>(rows * config.attention.index_heads * kIndexHeadSize),
          .keys = arena.take<float>(rows * kIndexHeadSize)};
}

NgramInputs carve_ngram_inputs(const ModelConfig& config, size_t rows, Arena& arena) {
  return {.key = arena.take<float>(rows * config.residual_width()), .value = arena.take<float>(rows * config.width)};
}

}  // namespace varve
