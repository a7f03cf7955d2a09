#include "model/pipeline.h"

#include <algorithm>
#include <future>
#include <utility>

namespace varve {
namespace {

std::vector<OwnEmbeddings> embeddings_in(const TokenRun& run, const RunPart& part, std::size_t width) {
  std::vector<OwnEmbeddings> inside;
  for (const auto& [first_row, values] : run.embeddings) {
    const int first = std::max(first_row, part.first);
    const int end = std::min(first_row + static_cast<int>(values.size() / width), part.first + part.rows);
    if (first < end)
      inside.push_back({first - part.first, values.subspan((first - first_row) * width, (end - first) * width)});
  }
  return inside;
}

}  // namespace

Pipeline::Pipeline(const BatchRunner& runner, Stages& stages, std::span<const TokenRun> batch,
                   std::span<const SampleRow> samples, const ForwardOptions& options)
    : stages_(stages), batch_(batch), width_(runner.config().width) {
  for (Stage& stage : stages.trunk) extra_states_.push_back(stage.take_state());
  const std::vector<std::vector<RunPart>> cuts = cut_into_chunks(batch, options.chunk_rows);
  std::vector<int> parts_left(batch.size());
  for (const std::vector<RunPart>& parts : cuts) {
    for (const RunPart& part : parts) ++parts_left[part.run];
  }

  Cursor after_last_chunk;
  for (const std::vector<RunPart>& parts : cuts) {
    Chunk& chunk = chunks_.emplace_back(Chunk{runner, stand_ins_.size()});
    std::size_t sampled = 0;
    for (const RunPart& part : parts) {
      const Cursor& cursor = part.first > 0 ? after_last_chunk : batch[part.run].sequence->cursor_;
      chunk.runs.push_back(add_stand_in(part, --parts_left[part.run], cursor));
      sampled += samples.empty() ? 0 : logit_rows(chunk.runs.back());
    }
    chunk.runner.lay_out(chunk.runs, samples.first(sampled), options);
    samples = samples.subspan(sampled);
    const HostRows& rows = chunk.runner.rows();
    after_last_chunk = stand_ins_.back().sequence.cursor_;
    rows.advance(after_last_chunk, rows.size() - parts.back().rows, parts.back().rows);
  }
}

TokenRun Pipeline::add_stand_in(const RunPart& part, int later_parts, const Cursor& cursor) {
  const TokenRun& whole = batch_[part.run];
  Sequence& real = *whole.sequence;
  Sequence sequence;
  sequence.cursor_ = cursor;
  sequence.stages_ = real.stages_;
  // The parts write to two states in turn, and the last to the one that the whole run would have written to.
  sequence.previous_states_ = later_parts % 2 == 0 ? real.previous_states_ : extra_states_;
  if (part.first == 0) {
    sequence.draft_ = real.draft_;
  } else {
    const Sequence& before = stand_ins_.back().sequence;
    for (std::size_t s = 0; s < stages_.size(); ++s) sequence.stages_[s].state = before.previous_states_[s];
  }
  std::vector<int> marks;
  for (std::size_t i = 0; i < whole.marks.size(); ++i) {
    if (whole.marks[i] < part.first || whole.marks[i] > part.first + part.rows) continue;
    marks.push_back(whole.marks[i] - part.first);
    sequence.marks_.push_back(std::move(real.marks_[i]));
  }

  StandIn& added =
      stand_ins_.emplace_back(StandIn{part, std::move(sequence), std::move(marks), embeddings_in(whole, part, width_)});
  return {.sequence = &added.sequence,
          .tokens = whole.tokens.subspan(part.first, part.rows),
          .logits = later_parts > 0 && whole.logits == LogitRows::kLast ? LogitRows::kNone : whole.logits,
          .positions = whole.positions.empty() ? whole.positions : whole.positions.subspan(part.first, part.rows),
          .embeddings = added.embeddings,
          .upcoming = later_parts > 0 ? whole.tokens.subspan(part.first + part.rows) : whole.upcoming,
          .marks = added.marks};
}

std::vector<TokenChoice> Pipeline::run(const LogitsSink& on_logits) {
  const std::size_t last = stages_.size() - 1;
  for (std::size_t step = 0; step < chunks_.size() + last; ++step) {
    // Stage s has chunk `step - s`. Each takes its rows over before the one in front of it gets new ones.
    const std::size_t lowest = step - std::min(step, chunks_.size() - 1), highest = std::min(step, last);
    for (std::size_t s = highest + 1; s-- > lowest;) enter(chunks_[step - s], s);

    std::vector<std::future<void>> others;  // whose destructors wait, should this stage fail
    for (std::size_t s = lowest; s < highest; ++s) {
      others.push_back(std::async(std::launch::async, [&runner = chunks_[step - s].runner, s] { runner.run(s); }));
    }
    chunks_[step - highest].runner.run(highest);
    for (std::future<void>& other : others) other.get();
    if (highest == last) finish(chunks_[step - last], on_logits);
  }
  adopt_stand_ins();
  return std::move(choices_);
}

void Pipeline::enter(Chunk& chunk, std::size_t s) {
  StandIn& first = stand_ins_[chunk.first_stand_in];
  if (s + 1 == stages_.size() && first.part.first > 0) {
    first.sequence.draft_ = std::move(stand_ins_[chunk.first_stand_in - 1].sequence.draft_);
  }
  chunk.runner.enter(s);
}

void Pipeline::finish(Chunk& chunk, const LogitsSink& on_logits) {
  chunk.runner.commit(0);
  if (on_logits) {
    chunk.runner.deliver_logits([&](int run, int row, std::span<float> logits) {
      const RunPart& part = stand_ins_[chunk.first_stand_in + run].part;
      on_logits(part.run, part.first + row, logits);
    });
  }
  stages_.last().end();
  std::ranges::copy(stages_.last().choices(), std::back_inserter(choices_));
}

void Pipeline::adopt_stand_ins() {
  for (StandIn& stand_in : stand_ins_) {
    const RunPart& part = stand_in.part;
    Sequence& real = *batch_[part.run].sequence;
    if (part.first == 0) real.marks_.clear();
    std::ranges::move(stand_in.sequence.marks_, std::back_inserter(real.marks_));
    if (part.first + part.rows < batch_[part.run].rows()) continue;
    real.cursor_ = stand_in.sequence.cursor_;
    real.draft_ = std::move(stand_in.sequence.draft_);
    for (std::size_t s = 0; s < stages_.size(); ++s) std::swap(real.stages_[s].state, real.previous_states_[s]);
  }
}

}  // namespace varve
