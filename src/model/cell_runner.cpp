#include "model/cell_runner.h"

#include <algorithm>

#include "model/layers.h"
#include "model/weight_upload.h"

namespace varve {
namespace {

using enum CellRun::Kind;

PassShape guessing_row() { return {.rows = 1, .picked_rows = 1, .choices = PassShape::Choices::kTokens}; }

}  // namespace

CellRunner::CellRunner(const ModelFile& trunk_file, const ModelFile& draft_file, const DraftSizes& sizes,
                       const HeadWeights& head, Residence& residence, cpu::WorkerPool& pool, const Progress& progress)
    : config_(sizes.config.model),
      residence_(residence),
      device_(residence.device()),
      trunk_head_(head),
      rows_(trunk_file, config_, pool),
      guess_(static_cast<TokenChoice*>(device_.allocate_mapped(sizeof(TokenChoice)))) {
  const std::size_t dense_bytes = sizes.layer.dense_bytes;
  const std::size_t total = dense_bytes + sizes.expert_bytes();
  Arena memory({residence.allocate(dense_bytes), dense_bytes});
  TensorTable tensors(draft_file);
  weights_ = place_draft_weights(sizes.config, residence.kv_type(), tensors, memory);
  upload_weights(weights_.loads, device_, pool, [&](std::size_t bytes) { progress(bytes, total); });
  if (auto* mixture = std::get_if<MixtureWeights>(&weights_.layers.front().feed_forward)) {
    mixture->bank = residence.load_experts(
        mixture->source, [&](std::uint64_t bytes, std::uint64_t /*of*/) { progress(dense_bytes + bytes, total); });
  }
  progress(total, total);
}

CellRunner::CellShape CellRunner::shape_of(CellRun::Kind kind, int start, int rows) const {
  PassShape pass = kind == kSilent ? PassShape{} : guessing_row();
  pass.rows = rows;
  pass.context_bound = context_bound(config_, rows, start + rows);
  return {kind, pass};
}

CellRunner::Needs CellRunner::needs_of(const CellShape& shape) {
  if (const auto known = narrow_needs_.find(shape); known != narrow_needs_.end()) return known->second;
  Arena inputs_only;
  carve_cell_inputs(config_, shape.pass, inputs_only);
  Arena everything;
  const CellValues values = carve_cells(config_, shape.pass, everything);
  Needs needs{.input_bytes = inputs_only.peak(), .activation_bytes = everything.peak()};
  if (shape.kind != kSilent) needs.key = new_pass_key();  // the others are too rare to be worth a recording
  needs.scratch_bytes = device_.scratch_bytes({[&] { issue(shape, values); }, needs.key});
  if (shape.pass.rows <= kNarrowRows) narrow_needs_.emplace(shape, needs);
  return needs;
}

std::size_t CellRunner::workspace_bytes(CellRun::Kind kind, int start, int rows) {
  const Needs needs = needs_of(shape_of(kind, start, rows));
  return needs.activation_bytes + needs.scratch_bytes;
}

void CellRunner::run(const CellRun& cells, std::span<std::uint8_t> workspace, const std::function<void()>& meanwhile) {
  const int rows = static_cast<int>(cells.tokens.size());
  const CellShape shape = shape_of(cells.kind, cells.start, rows);
  const Needs needs = needs_of(shape);
  Arena arena(workspace);
  const CellValues values = carve_cells(config_, shape.pass, arena);

  send_inputs(cells, shape.pass, needs.input_bytes, values.inputs);
  if (cells.kind != kProvisional) {
    device_.copy(values.followed, cells.residuals, sizeof(float) * rows * config_.residual_width());
  }
  device_.run({.issue = [&] { issue(shape, values); }, .key = needs.key, .meanwhile = meanwhile},
              workspace.subspan(needs.activation_bytes, needs.scratch_bytes));
  logits_ = values.activations.head.logits;
}

void CellRunner::send_inputs(const CellRun& cells, const PassShape& shape, std::size_t input_bytes,
                             const PassInputs& on_device) {
  const std::span<std::uint8_t> sent = residence_.outbox(input_bytes);
  Arena arena(sent);
  const PassInputs inputs = carve_cell_inputs(config_, shape, arena);
  *inputs.segments = {.first_row = 0,
                      .rows = shape.rows,
                      .start = cells.start,
                      .state_in = cells.state_in,
                      .state_out = cells.state_out,
                      .pages = on_device.pages};
  std::fill_n(inputs.segment_of_row, shape.rows, 0);
  std::fill_n(inputs.samples, shape.picked_rows, SampleRow{});
  rows_.clear();
  rows_.add({.tokens = cells.tokens, .positions = cells.positions}, {});
  rows_.write_rotary(0, shape.rows, inputs.rotary);
  rows_.write_embeddings(inputs.entering);
  const std::span pages = cells.pages.first(ceil_div(cells.start + shape.rows, kPageTokens));
  std::uint8_t** end = std::ranges::transform(pages, inputs.pages, &SharedBlock::get).out;
  device_.upload(on_device.segments, sent.data(), reinterpret_cast<std::uint8_t*>(end) - sent.data());
}

void CellRunner::issue(const CellShape& shape, const CellValues& values) {
  const LayerWeights& layer = weights_.layers.front();
  const DraftWeights& draft = weights_.draft.value();
  CellValues entering = values;
  if (shape.kind == kProvisional) entering.followed = draft.carried;
  Layers cells(device_, config_, shape.pass, values.inputs, values.activations);
  cells.enter_cells(draft, entering, (shape.kind == kProvisional ? draft.head_read : trunk_head_.read).norm);
  if (shape.kind == kSilent) return cells.remember(layer);
  cells.mix(layer);
  cells.settle();

  // Nothing reads what the other cells would go on to compute.
  const PassShape one_row = guessing_row();
  Activations of_last = values.activations;
  of_last.residual += static_cast<std::size_t>(shape.pass.rows - 1) * config_.residual_width();
  Layers last(device_, config_, one_row, values.inputs, of_last);
  last.feed_forward(layer);
  last.head({draft.head_read, trunk_head_.output}, 0);
  last.copy_residual(draft.carried);
  last.sample(guess_);
}

}  // namespace varve
