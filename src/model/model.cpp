#include "model/model.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "model/checkpoint_codec.h"
#include "model/draft_layer.h"
#include "model/host_rows.h"
#include "model/kept_blocks.h"
#include "model/page_streamer.h"
#include "model/stage.h"

namespace varve {
namespace {

int rows_of(const TokenRun& run) { return static_cast<int>(run.tokens.size()); }

PassShape::Choices choices_for(std::span<const SampleRow> samples) {
  using enum PassShape::Choices;
  return samples.empty() ? kNone : std::ranges::any_of(samples, &SampleRow::logprobs) ? kWithLogprobs : kTokens;
}

void drop_unused_pages(std::vector<StageMemory>& stages, int length) {
  for (StageMemory& memory : stages) memory.pages.resize(ceil_div(length, kPageTokens));
}

/// The rows of each leg, or none if no run has a mark.
std::vector<int> legs_of(std::span<const TokenRun> batch) {
  std::vector<int> legs;
  for (const TokenRun& run : batch) {
    int done = 0;
    for (const int mark : run.marks) {
      require(mark > done && mark < rows_of(run) && rows_of(run) > kNarrowRows, "marks ascend inside a wide run");
      legs.push_back(mark - std::exchange(done, mark));
    }
    legs.push_back(rows_of(run) - done);
  }
  if (legs.size() == batch.size()) legs.clear();
  return legs;
}

}  // namespace

class Model::Parts {
 public:
  Parts(const ModelFile& file, std::span<const StagePlace> places, cpu::WorkerPool& pool, const Progress& progress,
        const ModelFile* draft_file)
      : sizes_(measure_model(file, draft_file)), rows_(file, sizes_.config, pool) {
    const auto bytes_of = [this](LayerRange range) { return sizes_.dense_bytes(range) + sizes_.expert_bytes(range); };
    const std::size_t trunk_bytes = bytes_of(sizes_.all_layers());
    const std::size_t total =
        trunk_bytes + (sizes_.draft ? sizes_.draft->layer.dense_bytes + sizes_.draft->expert_bytes() : 0);
    const auto progress_from = [&](std::size_t before) -> Progress {
      return [&progress, before, total](std::uint64_t done, std::uint64_t /*of*/) {
        if (progress) progress(before + done, total);
      };
    };
    stages_.reserve(places.size());
    int layer = 0;
    for (const StagePlace& place : places) {
      require(place.layers.first == layer && place.layers.end > layer && place.layers.end <= config().layers(),
              "stages take the layers in order");
      stages_.emplace_back(file, sizes_, place, pool, progress_from(bytes_of({0, layer})));
      add_streamer(place);
      layer = place.layers.end;
    }
    require(layer == config().layers(), "stages take all the layers");
    if (sizes_.draft) {
      draft_.emplace(file, *draft_file, *sizes_.draft, stages_.back().head(), *places.back().residence, pool,
                     progress_from(trunk_bytes));
    }
    for (const StagePlace& place : places) place.residence->open([&] { progress_from(total)(0, 0); });
    rows_.page_in_embeddings();
  }

  const ModelConfig& config() const { return sizes_.config; }

  std::vector<ExpertBank> expert_banks() const {
    std::vector<ExpertBank> banks;
    for (const Stage& stage : stages_) std::ranges::copy(stage.banks(), std::back_inserter(banks));
    return banks;
  }

  Sequence start() {
    Sequence sequence;
    if (const auto& ngram = config().ngram) sequence.cursor_.recent.fill(ngram->hash.reset_token);
    for (Stage& stage : stages_) sequence.stages_.push_back({.state = stage.take_zero_state()});
    sequence.previous_states_.resize(stages_.size());
    if (draft_) sequence.draft_ = draft_->start();
    return sequence;
  }

  Checkpoint save(const Sequence& sequence) {
    Checkpoint checkpoint;
    checkpoint.cursor_ = sequence.cursor_;
    const auto keep = [&](const auto& memory, const auto& owner, const Stage& stage, int tokens) {
      checkpoint.blocks_.push_back(kept_.keep(memory.state, stage.home_for(owner.state_bytes())));
      for (int page = 0; page < ceil_div(tokens, kPageTokens); ++page) {
        checkpoint.blocks_.push_back(kept_.keep(memory.pages[page], stage.home_for(owner.page_bytes())));
      }
    };
    for (std::size_t s = 0; s < stages_.size(); ++s)
      keep(sequence.stages_[s], stages_[s], stages_[s], sequence.length());
    if (draft_) {
      const DraftMemory& memory = sequence.draft_;
      keep(memory, *draft_, stages_.back(), memory.cells);
      checkpoint.draft_ = {.cells = memory.cells, .side = memory.side, .waiting = memory.waiting};
    }
    return checkpoint;
  }

  std::vector<Checkpoint> take_marks(Sequence& sequence) {
    std::vector<Checkpoint> checkpoints;
    for (Sequence& mark : std::exchange(sequence.marks_, {})) {
      for (std::size_t s = 0; s < stages_.size(); ++s) mark.stages_[s].pages = sequence.stages_[s].pages;
      mark.draft_.pages = sequence.draft_.pages;
      checkpoints.push_back(save(mark));
    }
    return checkpoints;
  }

  Sequence resume(const Checkpoint& checkpoint) {
    const std::vector<KeptBlocks::Handle> fetched = kept_.fetch(checkpoint.blocks_);
    try {
      return branch_from(checkpoint);
    } catch (...) {
      kept_.send_back(fetched);
      throw;
    }
  }

  Parked park(std::size_t most_bytes) { return kept_.park(most_bytes); }

  std::string encode(const Checkpoint& checkpoint, int part) const { return codec().encode(checkpoint, part); }
  Checkpoint decode(int length, std::string_view last) { return codec().decode(length, last, kept_); }
  void decode_part(Checkpoint& checkpoint, int part, std::string_view bytes) {
    codec().decode_part(checkpoint, part, bytes, kept_);
  }

  void forward(std::span<const TokenRun> batch, const LogitsSink& on_logits, const ForwardOptions& options) {
    append(batch, {}, options);
    deliver_logits(on_logits, options.probe);
    stages_.back().end();
  }

  std::span<const TokenChoice> sample(std::span<const TokenRun> batch, std::span<const SampleRow> samples,
                                      const ForwardOptions& options) {
    append(batch, samples, options);
    stages_.back().end();
    return stages_.back().choices();
  }

  void rewind(std::span<const KeptRun> runs) {
    int rows = 0;
    int kept = 0;
    for (const auto& [sequence, tokens] : runs) {
      const Sequence::Undo& undo = sequence->undo_;
      require(undo.pass == pass_ && pass_ > 0, "a run is rewound once, right after its tentative pass");
      require(undo.first_row == runs.front().sequence->undo_.first_row + rows, "the runs are consecutive");
      require(tokens >= (runs.size() > 1 ? 1 : 0) && tokens <= tentative_rows(*sequence),
              "a run has the tokens that are kept");
      rows += tentative_rows(*sequence);
      kept += tokens;
    }
    for (std::size_t s = 0; s < stages_.size() && kept < rows; ++s) {
      if (kept > 0) {
        replay(runs, rows, s);
      } else {
        std::swap(runs.front().sequence->stages_[s].state, runs.front().sequence->previous_states_[s]);
      }
    }
    for (const auto& [sequence, tokens] : runs) {
      const Sequence::Undo undo = std::exchange(sequence->undo_, {});
      sequence->cursor_ = undo.before;
      rows_.advance(sequence->cursor_, undo.first_row, tokens);
      if (draft_) sequence->draft_.waiting.resize(sequence->length() - sequence->draft_.cells);
    }
  }

  void guess(std::span<const DraftStart> starts, const GuessSink& on_guesses) {
    ++pass_;
    std::vector<DraftLayer::Start> drafted;
    std::vector<Tokens> windows;
    for (const auto& [sequence, next] : starts) {
      drafted.push_back({&sequence->draft_, next, sequence->cursor_.next_position});
      windows.push_back({next});
    }
    const GuessSink note_guesses = [&](std::span<TokenChoice> guesses) {
      const bool goes_on = on_guesses(guesses);
      for (std::size_t i = 0; i < windows.size(); ++i) windows[i].push_back(guesses[i].token);
      return goes_on;
    };
    draft_.value().draft(drafted, note_guesses, [&] {
      for (std::size_t i = 0; i < windows.size(); ++i) rows_.expect(starts[i].sequence->cursor_, windows[i]);
    });
  }

  void draft(Sequence& sequence, TokenId next, const DraftSink& on_logits) {
    guess(std::array{DraftStart{&sequence, next}}, [&](std::span<TokenChoice> guesses) {
      const std::optional<TokenId> token = on_logits(guesses.front(), draft_->read_logits());
      guesses.front().token = token.value_or(TokenChoice::kNone);
      return token.has_value();
    });
  }

 private:
  struct PickedRow {
    int run;
    int row;
    int batch_row;
  };

  void add_streamer(const StagePlace& place) {
    const Stage& stage = stages_.back();
    if (!place.kv_streaming || stage.page_bytes() == 0) return;
    streamers_.try_emplace(stages_.size() - 1, *place.kv_streaming, stage.page_parts(), config().attention.block_budget,
                           stage.home_for(stage.page_bytes()), kept_);
  }

  static int tentative_rows(const Sequence& sequence) { return sequence.length() - sequence.undo_.before.length; }

  CheckpointCodec codec() const {
    std::vector<CheckpointCodec::Owner> owners;
    owners.reserve(stages_.size() + 1);
    for (const Stage& stage : stages_)
      owners.push_back({stage.home_for(stage.state_bytes()), stage.home_for(stage.page_bytes())});
    if (draft_) {
      const Stage& last = stages_.back();
      owners.push_back({last.home_for(draft_->state_bytes()), last.home_for(draft_->page_bytes()), true});
    }
    return CheckpointCodec(std::move(owners));
  }

  /// All of `checkpoint` is on its devices.
  Sequence branch_from(const Checkpoint& checkpoint) {
    auto block = checkpoint.blocks_.begin();
    const auto share = [&](auto& memory, int tokens) {
      memory.state = (*block++)->on_device;
      memory.pages.resize(ceil_div(tokens, kPageTokens));
      for (SharedBlock& page : memory.pages) page = share_page(*block++);
    };
    Sequence sequence;
    sequence.cursor_ = checkpoint.cursor_;
    sequence.previous_states_.resize(stages_.size());
    sequence.stages_.resize(stages_.size());
    for (StageMemory& memory : sequence.stages_) {
      share(memory, checkpoint.length());
      if (checkpoint.length() % kPageTokens != 0) {  // whoever made the checkpoint may still be filling that page
        memory.pages.back() = copy_page(**std::prev(block));
      }
    }
    if (draft_) {
      DraftMemory memory = checkpoint.draft_;
      share(memory, memory.cells);
      sequence.draft_ = draft_->resume(std::move(memory));
    }
    return sequence;
  }

  /// Leaves the last stage's pass to be ended.
  void append(std::span<const TokenRun> batch, std::span<const SampleRow> samples, const ForwardOptions& options) {
    ++pass_;
    const PassShape shape = lay_out(batch, samples, options);
    try {
      run_stages(batch, samples, shape, options);
    } catch (...) {
      for (const TokenRun& run : batch) {
        drop_unused_pages(run.sequence->stages_, run.sequence->length());
        run.sequence->marks_.clear();
      }
      throw;
    }
    if (draft_) hand_to_draft_layer(batch);
    commit(batch, options.tentative);
  }

  PassShape lay_out(std::span<const TokenRun> batch, std::span<const SampleRow> samples,
                    const ForwardOptions& options) {
    rows_.clear();
    picked_.clear();
    int longest = 0;
    for (int index = 0; index < std::ssize(batch); ++index) {
      const TokenRun& run = batch[index];
      const int rows = rows_of(run);
      const int wanted = run.logits == LogitRows::kAll ? rows : run.logits == LogitRows::kLast ? 1 : 0;
      for (int row = rows - wanted; row < rows; ++row) picked_.push_back({index, row, rows_.size() + row});
      rows_.add(run, run.sequence->cursor_);
      longest = std::max(longest, run.sequence->length() + rows);
    }
    require(!batch.empty(), "a batch has runs");
    require(!options.tentative || rows_.size() <= kNarrowRows, "only narrow passes are tentative");
    require(samples.empty() || (samples.size() == picked_.size() && samples.size() <= kLogitSliceRows),
            "each row of one slice of logits has a sample");
    return {.kind = options.tentative ? PassShape::Kind::kTentative : PassShape::Kind::kPlain,
            .rows = rows_.size(),
            .segments = static_cast<int>(batch.size()),
            .context_bound = context_bound(config(), rows_.size(), longest),
            .picked_rows = static_cast<int>(picked_.size()),
            .choices = choices_for(samples),
            .tapped_layers = {options.tapped_layers.begin(), options.tapped_layers.end()},
            .leg_rows = legs_of(batch)};
  }

  void run_stages(std::span<const TokenRun> batch, std::span<const SampleRow> samples, const PassShape& shape,
                  const ForwardOptions& options) {
    if (shape.rows > kNarrowRows) {
      rows_.read_ahead();
    } else {
      for (const TokenRun& run : batch) stream_pages(*run.sequence);
    }
    for (const TokenRun& run : batch) {
      make_room(*run.sequence, rows_of(run));
      make_room_for_marks(run);
    }
    const std::size_t draft_bytes = draft_ ? prepare_draft_layer(batch) : 0;

    for (std::size_t s = 0; s < stages_.size(); ++s) {
      Stage& stage = stages_[s];
      const PassInputs& inputs =
          s + 1 == stages_.size() ? stage.begin(shape, samples, draft_bytes) : stage.begin(shape);
      if (s == 0) {
        rows_.write_embeddings(inputs.entering);
      } else {
        stages_[s - 1].read_residual(inputs.entering);
        stages_[s - 1].end();
      }
      describe(batch, s, inputs, !shape.leg_rows.empty());
      stage.run(options.probe, [&] {
        if (shape.rows > kNarrowRows) rows_.read_upcoming();
        rows_.write_ngrams(inputs.ngram);
      });
      for (int tap = 0; tap < std::ssize(shape.tapped_layers); ++tap) {
        const int layer = shape.tapped_layers[tap];
        if (stage.range().contains(layer)) options.on_tap(layer, stage.read_tap(tap));
      }
    }
  }

  void stream_pages(Sequence& sequence) {
    for (auto& [s, streamer] : streamers_) {
      const bool beside_draft = draft_ && s + 1 == stages_.size();
      streamer.stream(sequence.stages_[s].pages, sequence.length(), [&](int page) {
        if (beside_draft) kept_.move_up(sequence.draft_.pages[page], stages_.back().home_for(draft_->page_bytes()));
      });
    }
  }

  /// Gives the sequence a state to write to, and pages for more rows.
  void make_room(Sequence& sequence, int rows) {
    const int pages = ceil_div(sequence.length() + rows, kPageTokens);
    for (std::size_t s = 0; s < stages_.size(); ++s) {
      SharedBlock& spare = sequence.previous_states_[s];
      if (spare.use_count() != 1) spare = stages_[s].take_state();
      std::vector<SharedBlock>& table = sequence.stages_[s].pages;
      while (std::ssize(table) < pages) table.push_back(stages_[s].take_page());
    }
  }

  void make_room_for_marks(const TokenRun& run) {
    std::vector<Sequence>& marks = run.sequence->marks_;
    marks.clear();
    while (marks.size() < run.marks.size()) {
      Sequence mark;
      for (Stage& stage : stages_) mark.stages_.push_back({.state = stage.take_state()});
      if (draft_) mark.draft_ = draft_->start();
      marks.push_back(std::move(mark));
    }
  }

  /// Returns the workspace that it will need after the trunk's pass.
  std::size_t prepare_draft_layer(std::span<const TokenRun> batch) {
    std::size_t bytes = 0;
    for (const TokenRun& run : batch)
      bytes = std::max(bytes, draft_->prepare(run.sequence->draft_, run.tokens, run.marks));
    return bytes;
  }

  void hand_to_draft_layer(std::span<const TokenRun> batch) {
    const Stage& last = stages_.back();
    std::size_t first = 0;
    for (const TokenRun& run : batch) {
      std::vector<DraftMemory*> at_marks;
      for (Sequence& mark : run.sequence->marks_) at_marks.push_back(&mark.draft_);
      draft_->follow(run.sequence->draft_,
                     {run.tokens, rows_.positions().subspan(first, run.tokens.size()),
                      last.residual() + first * config().residual_width(), run.marks},
                     at_marks, last.spare_workspace());
      first += run.tokens.size();
    }
  }

  void describe(std::span<const TokenRun> batch, std::size_t s, const PassInputs& inputs, bool in_legs) {
    for (const TokenRun& run : batch) {
      const Sequence& sequence = *run.sequence;
      const StageMemory& memory = sequence.stages_[s];
      stages_[s].add_segment(rows_of(run), sequence.length(), memory.state, sequence.previous_states_[s], memory.pages);
      if (in_legs) describe_legs(run, s);
    }
    rows_.write_rotary(0, rows_.size(), inputs.rotary);
    std::ranges::transform(picked_, inputs.picked_rows, &PickedRow::batch_row);
  }

  /// Each leg goes on from the state that the one before leaves.
  void describe_legs(const TokenRun& run, std::size_t s) {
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

  void commit(std::span<const TokenRun> batch, bool tentative) {
    int first = 0;
    for (const TokenRun& run : batch) {
      Sequence& sequence = *run.sequence;
      if (tentative) sequence.undo_ = {pass_, first, sequence.cursor_};
      int done = 0;
      for (std::size_t i = 0; i < run.marks.size(); done = run.marks[i++]) {
        rows_.advance(sequence.cursor_, first + done, run.marks[i] - done);
        sequence.marks_[i].cursor_ = sequence.cursor_;
      }
      rows_.advance(sequence.cursor_, first + done, rows_of(run) - done);
      for (std::size_t s = 0; s < stages_.size(); ++s)
        std::swap(sequence.stages_[s].state, sequence.previous_states_[s]);
      first += rows_of(run);
    }
  }

  void deliver_logits(const LogitsSink& on_logits, Probe* probe) {
    const std::size_t vocabulary = config().vocabulary;
    std::span<float> slice;
    for (int index = 0; index < std::ssize(picked_); ++index) {
      if (slice.empty()) slice = stages_.back().read_logits(index, probe);
      on_logits(picked_[index].run, picked_[index].row, slice.first(vocabulary));
      slice = slice.subspan(vocabulary);
    }
  }

  /// Computes the states after the kept tokens anew from those before them. Their keys and values are in place. The
  /// pass has all the `rows` of the runs, so that one recording serves whatever is kept.
  void replay(std::span<const KeptRun> runs, int rows, std::size_t s) {
    const int first_row = runs.front().sequence->undo_.first_row;
    int longest = 0;
    for (const KeptRun& run : runs) longest = std::max(longest, run.sequence->length());
    Stage& stage = stages_[s];
    const PassInputs& inputs = stage.begin({.kind = PassShape::Kind::kReplay,
                                            .rows = rows,
                                            .segments = static_cast<int>(runs.size()),
                                            .context_bound = context_bound(config(), rows, longest),
                                            .first_kept_row = first_row});
    rows_.write_rotary(first_row, rows, inputs.rotary);
    for (const auto& [sequence, tokens] : runs) {
      const StageMemory& memory = sequence->stages_[s];
      require(memory.state.use_count() == 1, "a run that has been saved is not rewound");
      stage.add_segment(tentative_rows(*sequence), sequence->undo_.before.length, sequence->previous_states_[s],
                        memory.state, memory.pages);
      stage.shorten_segment(tokens);
    }
    stage.run();
    stage.end();
  }

  ModelSizes sizes_;
  std::vector<Stage> stages_;
  std::optional<DraftLayer> draft_;
  KeptBlocks kept_;
  std::map<std::size_t, PageStreamer> streamers_;  // by stage

  // The last batch.
  std::uint64_t pass_ = 0;
  HostRows rows_;
  std::vector<PickedRow> picked_;
};

Model::Model(const ModelFile& file, std::span<const StagePlace> places, cpu::WorkerPool& pool, const Progress& progress,
             const ModelFile* draft_file)
    : parts_(std::make_unique<Parts>(file, places, pool, progress, draft_file)) {}

Model::~Model() = default;

const ModelConfig& Model::config() const { return parts_->config(); }

std::vector<ExpertBank> Model::expert_banks() const { return parts_->expert_banks(); }

Sequence Model::start() { return parts_->start(); }

Checkpoint Model::save(const Sequence& sequence) { return parts_->save(sequence); }

std::vector<Checkpoint> Model::take_marks(Sequence& sequence) { return parts_->take_marks(sequence); }

Sequence Model::resume(const Checkpoint& checkpoint) { return parts_->resume(checkpoint); }

Parked Model::park(std::size_t most_bytes) { return parts_->park(most_bytes); }

std::size_t Model::parked_bytes(const Checkpoint& checkpoint, const Residence* to) {
  std::size_t bytes = 0;
  for (const KeptBlocks::Handle& block : checkpoint.blocks_) {
    if (!block->on_device && (to == nullptr || to == block->home.residence)) bytes += block->home.bytes;
  }
  return bytes;
}

std::string Model::encode(const Checkpoint& checkpoint, int part) const { return parts_->encode(checkpoint, part); }

Checkpoint Model::decode(int length, std::string_view last) { return parts_->decode(length, last); }

void Model::decode_part(Checkpoint& checkpoint, int part, std::string_view bytes) {
  parts_->decode_part(checkpoint, part, bytes);
}

void Model::forward(std::span<const TokenRun> batch, const LogitsSink& on_logits, const ForwardOptions& options) {
  parts_->forward(batch, on_logits, options);
}

std::span<const TokenChoice> Model::sample(std::span<const TokenRun> batch, std::span<const SampleRow> samples,
                                           const ForwardOptions& options) {
  return parts_->sample(batch, samples, options);
}

void Model::rewind(std::span<const KeptRun> runs) { parts_->rewind(runs); }

void Model::guess(std::span<const DraftStart> starts, const GuessSink& on_guesses) {
  parts_->guess(starts, on_guesses);
}

void Model::draft(Sequence& sequence, TokenId next, const DraftSink& on_logits) {
  parts_->draft(sequence, next, on_logits);
}

}  // namespace varve
