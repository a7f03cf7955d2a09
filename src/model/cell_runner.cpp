#include "model/cell_runner.h"

#include <algorithm>

#include "model/layers.h"
#include "model/weight_upload.h"

namespace varve {
namespace {

using enum CellRun::Kind;

/// A row of each of so many sequences.
PassShape guessing_rows(int count) {
  return {.rows = count, .segments = count, .picked_rows = count, .choices = PassShape::Choices::kTokens};
}

int rows_of(const CellRun& cells) { return static_cast<int>(cells.tokens.size()); }

}  // namespace

CellRunner::CellRunner(const ModelFile& trunk_file, const ModelFile& draft_file, const DraftSizes& sizes,
                       const HeadWeights& head, Residence& residence, cpu::WorkerPool& pool, const Progress& progress)
    : config_(sizes.config.model),
      residence_(residence),
      device_(residence.device()),
      trunk_head_(head),
      rows_(trunk_file, config_, pool),
      guesses_(static_cast<TokenChoice*>(device_.allocate_mapped(kNarrowRows * sizeof(TokenChoice)))) {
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
}

CellRunner::CellShape CellRunner::shape_of(std::span<const CellRun> runs) const {
  const CellRun::Kind kind = runs.front().kind;
  const int count = static_cast<int>(runs.size());
  PassShape pass = kind == kSilent ? PassShape{.segments = count} : guessing_rows(count);
  pass.rows = 0;
  int longest = 0;
  for (const CellRun& cells : runs) {
    pass.rows += rows_of(cells);
    longest = std::max(longest, cells.start + rows_of(cells));
  }
  pass.context_bound = context_bound(config_, pass.rows, longest);
  return {kind, pass, std::ranges::max(runs, {}, &CellRun::shortlist).shortlist};
}

PassNeeds CellRunner::needs_of(const CellShape& shape) {
  if (const auto known = narrow_needs_.find(shape); known != narrow_needs_.end()) return known->second;
  Arena inputs_only;
  carve_cell_inputs(config_, shape.pass, inputs_only);
  Arena everything;
  const CellValues values = carve_cells(config_, shape.pass, everything);
  PassNeeds needs{inputs_only.peak(), everything.peak(), values.activations.scratch_offset};
  if (shape.kind != kSilent) needs.key = new_pass_key();  // the others are too rare to be worth a recording
  needs.scratch_bytes = device_.scratch_bytes({[&] { issue(shape, values); }, needs.key});
  if (shape.pass.rows <= kNarrowRows) narrow_needs_.emplace(shape, needs);
  return needs;
}

std::size_t CellRunner::workspace_bytes(std::span<const CellRun> runs) { return needs_of(shape_of(runs)).bytes(); }

void CellRunner::run(std::span<const CellRun> runs, std::span<std::uint8_t> workspace,
                     const std::function<void()>& meanwhile) {
  const CellShape shape = shape_of(runs);
  const PassNeeds needs = needs_of(shape);
  Arena arena(workspace);
  const CellValues values = carve_cells(config_, shape.pass, arena);

  send_inputs(runs, shape.pass, needs.input_bytes, values.inputs);
  if (shape.kind != kProvisional) {
    float* followed = values.followed;
    for (const CellRun& cells : runs) {
      const std::size_t floats = cells.tokens.size() * config_.residual_width();
      device_.copy(followed, cells.residuals, sizeof(float) * floats);
      followed += floats;
    }
  }
  // The host prepares a prompt's next slice while the card has this one.
  device_.run({.issue = [&] { issue(shape, values); },
               .key = needs.key,
               .awaited = shape.kind != kSilent,
               .meanwhile = meanwhile},
              needs.scratch_in(workspace));
  logits_ = values.activations.head.logits;
  const Shortlist list(config_.vocabulary, shape.shortlist);
  for (TokenChoice& guess : std::span(guesses_, shape.pass.picked_rows)) {
    if (guess.token != TokenChoice::kNone) guess.token = list.token_of_row(guess.token);
  }
}

void CellRunner::send_inputs(std::span<const CellRun> runs, const PassShape& shape, std::size_t input_bytes,
                             const PassInputs& on_device) {
  const std::span<std::uint8_t> sent = residence_.outbox(input_bytes);
  Arena arena(sent);
  const PassInputs inputs = carve_cell_inputs(config_, shape, arena);
  std::uint8_t** pages = inputs.pages;
  rows_.clear();
  for (int index = 0; index < shape.segments; ++index) {
    const CellRun& cells = runs[index];
    inputs.segments[index] = {.first_row = rows_.size(),
                              .rows = rows_of(cells),
                              .start = cells.start,
                              .state_in = cells.state_in,
                              .state_out = cells.state_out,
                              .pages = on_device.pages + (pages - inputs.pages)};
    std::fill_n(inputs.segment_of_row + rows_.size(), rows_of(cells), index);
    rows_.add({.tokens = cells.tokens, .positions = cells.positions}, {});
    if (index < shape.picked_rows) inputs.picked_rows[index] = rows_.size() - 1;
    const std::span used = cells.pages.first(ceil_div(cells.start + rows_of(cells), kPageTokens));
    pages = std::ranges::transform(used, pages, &SharedBlock::get).out;
  }
  std::fill_n(inputs.samples, shape.picked_rows, SampleRow{});
  rows_.write_rotary(0, shape.rows, inputs.rotary);
  rows_.write_embeddings(inputs.entering);
  device_.upload(on_device.segments, sent.data(), reinterpret_cast<std::uint8_t*>(pages) - sent.data());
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
  const PassShape last_rows = guessing_rows(shape.pass.segments);
  Activations of_last = values.activations;
  if (last_rows.rows < shape.pass.rows) {
    of_last.residual = values.normalised;
    device_.copy_rows({last_rows.rows, config_.residual_width(), 1, values.inputs.picked_rows,
                       values.activations.residual, of_last.residual});
  }
  Layers last(device_, config_, last_rows, values.inputs, of_last);
  last.feed_forward(layer);
  const HeadWeights head{draft.head_read, Shortlist(config_.vocabulary, shape.shortlist).rows_of(trunk_head_.output)};
  last.head(head, 0);
  last.copy_residual(draft.carried);
  last.sample(head, guesses_);
}

}  // namespace varve
