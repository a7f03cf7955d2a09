#include "model/batch_runner.h"

#include <algorithm>
#include <future>
#include <utility>

namespace varve {
namespace {

PassShape::Choices choices_for(std::span<const SampleRow> samples) {
  using enum PassShape::Choices;
  return samples.empty() ? kNone : std::ranges::any_of(samples, &SampleRow::logprobs) ? kWithLogprobs : kTokens;
}

/// The rows of each leg, or none if no run has a mark.
std::vector<int> legs_of(std::span<const TokenRun> batch) {
  std::vector<int> legs;
  for (const TokenRun& run : batch) {
    int done = 0;
    for (const int mark : run.marks) {
      require(mark > done && mark < run.rows() && run.rows() > kNarrowRows, "marks ascend inside a wide run");
      legs.push_back(mark - std::exchange(done, mark));
    }
    legs.push_back(run.rows() - done);
  }
  if (legs.size() == batch.size()) legs.clear();
  return legs;
}

}  // namespace

int logit_rows(const TokenRun& run) {
  return run.logits == LogitRows::kAll ? run.rows() : run.logits == LogitRows::kLast ? 1 : 0;
}

BatchRunner::BatchRunner(const ModelConfig& config, Stages& stages, HostRows rows)
    : config_(config), stages_(stages), rows_(std::move(rows)) {}

void BatchRunner::lay_out(std::span<const TokenRun> batch, std::span<const SampleRow> samples,
                          const ForwardOptions& options) {
  batch_ = batch;
  samples_ = samples;
  options_ = &options;
  rows_.clear();
  picked_.clear();
  int longest = 0;
  for (int index = 0; index < std::ssize(batch); ++index) {
    const TokenRun& run = batch[index];
    const int rows = run.rows();
    for (int row = rows - logit_rows(run); row < rows; ++row) picked_.push_back({index, row, rows_.size() + row});
    rows_.add(run, run.sequence->cursor_);
    longest = std::max(longest, run.sequence->length() + rows);
  }
  require(!batch.empty(), "a batch has runs");
  require(!options.tentative || rows_.size() <= kNarrowRows, "only narrow passes are tentative");
  require(samples.empty() || (samples.size() == picked_.size() && samples.size() <= kLogitSliceRows),
          "each row of one slice of logits has a sample");
  shape_ = {.kind = options.tentative ? PassShape::Kind::kTentative : PassShape::Kind::kPlain,
            .rows = rows_.size(),
            .segments = static_cast<int>(batch.size()),
            .context_bound = context_bound(config_, rows_.size(), longest),
            .picked_rows = static_cast<int>(picked_.size()),
            .choices = choices_for(samples),
            .tapped_layers = {options.tapped_layers.begin(), options.tapped_layers.end()},
            .leg_rows = legs_of(batch)};
  if (!stages_.block_drafter) return;
  celled_.clear();
  for (const int cells : stages_.block_drafter->cells_for(batch)) {
    const TokenRun& run = batch[celled_.size()];
    celled_.push_back({&run.sequence->draft_, run.sequence->length(), run.rows(), cells});
    shape_.cell_rows += cells;
  }
}

void BatchRunner::enter(std::size_t s) {
  if (s == 0 && wide()) rows_.read_ahead();
  Stage& stage = stages_[s];
  const PassInputs& inputs =
      s + 1 < stages_.size() ? stage.begin(shape_) : stage.begin(shape_, samples_, prepare_drafter());
  if (s == 0) {
    rows_.write_embeddings(inputs.entering);
  } else {
    stages_[s - 1].read_residual(inputs.entering);
    stages_[s - 1].read_cell_taps(inputs.cell_taps);
    stages_[s - 1].end();
  }
  describe(s, inputs);
}

void BatchRunner::run(std::size_t s) {
  Stage& stage = stages_[s];
  // A card computes the layers before the n-grams' meanwhile, and would otherwise wait for them.
  const bool early = wide() && stage.reads_ngrams_on_card();
  const std::launch when = early ? std::launch::async : std::launch::deferred;
  const std::shared_future<void> ngrams = std::async(when, [&] { rows_.write_ngrams(stage.host_inputs().ngram); });
  std::future<void> upcoming = std::async(when, [this, ngrams] {
    ngrams.get();
    if (wide()) rows_.read_upcoming();
  });
  stage.run(options_->probe, [&] { early ? ngrams.get() : upcoming.get(); });
  if (early) upcoming.get();
  for (int tap = 0; tap < std::ssize(shape_.tapped_layers); ++tap) {
    const int layer = shape_.tapped_layers[tap];
    if (stage.range().contains(layer)) options_->on_tap(layer, stage.read_tap(tap));
  }
}

void BatchRunner::commit(std::uint64_t pass) {
  if (stages_.draft) hand_to_draft_layer();
  if (stages_.block_drafter) hand_to_block_drafter();
  int first = 0;
  for (const TokenRun& run : batch_) {
    Sequence& sequence = *run.sequence;
    if (options_->tentative) sequence.undo_ = {pass, first, sequence.cursor_};
    int done = 0;
    for (std::size_t i = 0; i < run.marks.size(); done = run.marks[i++]) {
      rows_.advance(sequence.cursor_, first + done, run.marks[i] - done);
      sequence.marks_[i].cursor_ = sequence.cursor_;
    }
    rows_.advance(sequence.cursor_, first + done, run.rows() - done);
    for (std::size_t s = 0; s < stages_.size(); ++s) std::swap(sequence.stages_[s].state, sequence.previous_states_[s]);
    first += run.rows();
  }
}

void BatchRunner::deliver_logits(const LogitsSink& on_logits) {
  const std::size_t vocabulary = config_.vocabulary;
  std::span<float> slice;
  for (int index = 0; index < std::ssize(picked_); ++index) {
    if (slice.empty()) slice = stages_.last().read_logits(index, options_->probe);
    on_logits(picked_[index].run, picked_[index].row, slice.first(vocabulary));
    slice = slice.subspan(vocabulary);
  }
}

std::size_t BatchRunner::prepare_drafter() {
  if (stages_.block_drafter) return stages_.block_drafter->prepare(celled_);
  if (!stages_.draft) return 0;
  std::size_t bytes = 0;
  for (const TokenRun& run : batch_)
    bytes = std::max(bytes, stages_.draft->prepare(run.sequence->draft_, run.tokens, run.marks));
  return bytes;
}

void BatchRunner::hand_to_draft_layer() {
  const Stage& last = stages_.last();
  std::size_t first = 0;
  for (const TokenRun& run : batch_) {
    std::vector<DraftMemory*> at_marks;
    for (Sequence& mark : run.sequence->marks_) at_marks.push_back(&mark.draft_);
    stages_.draft->follow(run.sequence->draft_,
                          {run.tokens, rows_.positions().subspan(first, run.tokens.size()),
                           last.residual() + first * config_.residual_width(), run.marks},
                          at_marks, last.spare_workspace());
    first += run.tokens.size();
  }
}

/// A mark shares its sequence's ring, and so has only those of its cells that the rest of the run has left there.
void BatchRunner::hand_to_block_drafter() {
  stages_.block_drafter->follow(celled_, stages_.last().cell_taps(), stages_.last().spare_workspace());
  for (const TokenRun& run : batch_) {
    Sequence& sequence = *run.sequence;
    for (std::size_t i = 0; i < run.marks.size(); ++i) {
      sequence.marks_[i].draft_ = {
          .state = sequence.draft_.state,
          .first_cell = std::min(sequence.draft_.first_cell, sequence.length() + run.marks[i])};
    }
  }
}

void BatchRunner::describe(std::size_t s, const PassInputs& inputs) {
  for (const TokenRun& run : batch_) {
    const Sequence& sequence = *run.sequence;
    const StageMemory& memory = sequence.stages_[s];
    stages_[s].add_segment(run.rows(), sequence.length(), memory.state, sequence.previous_states_[s], memory.pages);
    if (!shape_.leg_rows.empty()) describe_legs(run, s);
  }
  rows_.write_rotary(0, rows_.size(), inputs.rotary);
  std::ranges::transform(picked_, inputs.picked_rows, &PickedRow::batch_row);
  std::int32_t* cell_row = inputs.cell_rows;
  int end = 0;
  for (const BlockDrafter::TrunkRun& run : celled_) {
    end += run.rows;
    for (int row = end - run.cells; row < end; ++row) *cell_row++ = row;
  }
}

/// Each leg goes on from the state that the one before leaves.
void BatchRunner::describe_legs(const TokenRun& run, std::size_t s) {
  const Sequence& sequence = *run.sequence;
  const SharedBlock* before = &sequence.stages_[s].state;
  int done = 0;
  for (std::size_t i = 0; i < run.marks.size(); ++i) {
    const SharedBlock& after = sequence.marks_[i].stages_[s].state;
    stages_[s].add_leg(sequence.length() + done, *before, after);
    before = &after;
    done = run.marks[i];
  }
  stages_[s].add_leg(sequence.length() + done, *before, sequence.previous_states_[s]);
}

}  // namespace varve
