#include "model/model.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "model/batch_runner.h"
#include "model/checkpoint_keeper.h"
#include "model/page_streamer.h"
#include "model/pipeline.h"

namespace varve {
namespace {

void drop_unused_pages(std::vector<StageMemory>& stages, int length) {
  for (StageMemory& memory : stages) memory.pages.resize(ceil_div(length, kPageTokens));
}

}  // namespace

class Model::Parts {
 public:
  Parts(const ModelFile& file, std::span<const StagePlace> places, cpu::WorkerPool& pool, const Progress& progress,
        const ModelFile* draft_file)
      : sizes_(measure_model(file, draft_file)),
        stages_(file, sizes_, places, pool, progress, draft_file),
        runner_(sizes_.config, stages_, HostRows(file, sizes_.config, pool)) {
    for (std::size_t s = 0; s < places.size(); ++s) {
      const Stage& stage = stages_[s];
      if (!places[s].kv_streaming || stage.page_bytes() == 0) continue;
      streamers_.try_emplace(s, *places[s].kv_streaming, stage.page_parts(), config().attention.block_budget,
                             stage.home_for(stage.page_bytes()), keeper_.blocks());
    }
    runner_.rows().page_in_embeddings();
  }

  CheckpointKeeper& keeper() { return keeper_; }
  const ModelConfig& config() const { return sizes_.config; }

  std::vector<ExpertBank> expert_banks() const {
    std::vector<ExpertBank> banks;
    for (const Stage& stage : stages_.trunk) std::ranges::copy(stage.banks(), std::back_inserter(banks));
    return banks;
  }

  Sequence start() {
    Sequence sequence;
    if (const auto& ngram = config().ngram) sequence.cursor_.recent.fill(ngram->hash.reset_token);
    for (Stage& stage : stages_.trunk) sequence.stages_.push_back({.state = stage.take_zero_state()});
    sequence.previous_states_.resize(stages_.size());
    if (stages_.draft) sequence.draft_ = stages_.draft->start();
    if (stages_.block_drafter) sequence.draft_ = stages_.block_drafter->start();
    return sequence;
  }

  /// Logits go to the sink, if there is one.
  std::span<const TokenChoice> append(std::span<const TokenRun> batch, std::span<const SampleRow> samples,
                                      const LogitsSink& on_logits, const ForwardOptions& options) {
    ++pass_;
    runner_.lay_out(batch, samples, options);
    try {
      make_room(batch);
      if (pipelines(options)) return choices_ = Pipeline(runner_, stages_, batch, samples, options).run(on_logits);
      for (std::size_t s = 0; s < stages_.size(); ++s) {
        runner_.enter(s);
        runner_.run(s);
      }
    } catch (...) {
      for (const TokenRun& run : batch) {
        drop_unused_pages(run.sequence->stages_, run.sequence->length());
        run.sequence->marks_.clear();
      }
      throw;
    }
    runner_.commit(pass_);
    if (on_logits) runner_.deliver_logits(on_logits);
    stages_.last().end();
    return stages_.last().choices();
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
      runner_.rows().advance(sequence->cursor_, undo.first_row, tokens);
      if (stages_.draft) sequence->draft_.waiting.resize(sequence->length() - sequence->draft_.cells);
    }
  }

  void guess(std::span<const DraftStart> starts, const GuessSink& on_guesses) {
    ++pass_;
    std::vector<Tokens> windows;
    for (const DraftStart& start : starts) windows.push_back({start.next});
    const GuessSink note_guesses = [&](std::span<TokenChoice> guesses) {
      const bool goes_on = on_guesses(guesses);
      for (std::size_t i = 0; i < windows.size(); ++i) windows[i].push_back(guesses[i].token);
      return goes_on;
    };
    const auto expect_windows = [&] {
      for (std::size_t i = 0; i < windows.size(); ++i) runner_.rows().expect(starts[i].sequence->cursor_, windows[i]);
    };
    if (stages_.block_drafter) {
      std::vector<BlockDrafter::Start> drafted;
      for (const DraftStart& start : starts) {
        drafted.push_back({&start.sequence->draft_, start.sequence->length(), start.next});
      }
      return stages_.block_drafter->draft(drafted, on_guesses, expect_windows);
    }
    std::vector<DraftLayer::Start> drafted;
    for (const auto& [sequence, next, shortlist] : starts) {
      drafted.push_back({&sequence->draft_, next, sequence->cursor_.next_position, shortlist});
    }
    stages_.draft.value().draft(drafted, note_guesses, expect_windows);
  }

  void draft(Sequence& sequence, TokenId next, const DraftSink& on_logits) {
    guess(std::array{DraftStart{&sequence, next}}, [&](std::span<TokenChoice> guesses) {
      const std::optional<TokenId> token = on_logits(
          guesses.front(), stages_.draft ? stages_.draft->read_logits() : stages_.block_drafter->read_logits());
      guesses.front().token = token.value_or(TokenChoice::kNone);
      return token.has_value();
    });
  }

 private:
  static int tentative_rows(const Sequence& sequence) { return sequence.length() - sequence.undo_.before.length; }

  bool pipelines(const ForwardOptions& options) {
    return stages_.size() > 1 && options.chunk_rows > 0 && runner_.wide() &&
           runner_.rows().size() > options.chunk_rows && options.probe == nullptr && options.tapped_layers.empty();
  }

  void make_room(std::span<const TokenRun> batch) {
    if (!runner_.wide()) {
      for (const TokenRun& run : batch) stream_pages(*run.sequence);
    }
    for (const TokenRun& run : batch) {
      make_room(*run.sequence, run.rows());
      make_room_for_marks(run);
    }
  }

  void stream_pages(Sequence& sequence) {
    for (auto& [s, streamer] : streamers_) {
      const bool beside_draft = stages_.draft && s + 1 == stages_.size();
      streamer.stream(sequence.stages_[s].pages, sequence.length(), [&](int page) {
        if (beside_draft)
          keeper_.blocks().move_up(sequence.draft_.pages[page], stages_.last().home_for(stages_.draft->page_bytes()));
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
      for (Stage& stage : stages_.trunk) mark.stages_.push_back({.state = stage.take_state()});
      if (stages_.draft) mark.draft_ = stages_.draft->start();
      marks.push_back(std::move(mark));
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
    runner_.rows().write_rotary(first_row, rows, inputs.rotary);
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
  Stages stages_;
  CheckpointKeeper keeper_{stages_};
  std::map<std::size_t, PageStreamer> streamers_;  // by stage

  // The last batch.
  std::uint64_t pass_ = 0;
  BatchRunner runner_;
  std::vector<TokenChoice> choices_;  // if it went through a pipeline
};

Model::Model(const ModelFile& file, std::span<const StagePlace> places, cpu::WorkerPool& pool, const Progress& progress,
             const ModelFile* draft_file)
    : parts_(std::make_unique<Parts>(file, places, pool, progress, draft_file)) {}

Model::~Model() = default;

const ModelConfig& Model::config() const { return parts_->config(); }

std::vector<ExpertBank> Model::expert_banks() const { return parts_->expert_banks(); }

Sequence Model::start() { return parts_->start(); }

Checkpoint Model::save(const Sequence& sequence) { return parts_->keeper().save(sequence); }

std::vector<Checkpoint> Model::take_marks(Sequence& sequence) { return parts_->keeper().take_marks(sequence); }

Sequence Model::resume(const Checkpoint& checkpoint) { return parts_->keeper().resume(checkpoint); }

Parked Model::park(std::size_t most_bytes) { return parts_->keeper().blocks().park(most_bytes); }

std::size_t Model::parked_bytes(const Checkpoint& checkpoint, const Residence* to) {
  std::size_t bytes = 0;
  for (const KeptBlocks::Handle& block : checkpoint.blocks_) {
    if (!block->on_device && (to == nullptr || to == block->home.residence)) bytes += block->home.bytes;
  }
  return bytes;
}

std::string Model::encode(const Checkpoint& checkpoint, int part) const {
  return parts_->keeper().codec().encode(checkpoint, part);
}

Checkpoint Model::decode(int length, std::string_view last) {
  return parts_->keeper().codec().decode(length, last, parts_->keeper().blocks());
}

void Model::decode_part(Checkpoint& checkpoint, int part, std::string_view bytes) {
  parts_->keeper().codec().decode_part(checkpoint, part, bytes, parts_->keeper().blocks());
}

void Model::forward(std::span<const TokenRun> batch, const LogitsSink& on_logits, const ForwardOptions& options) {
  parts_->append(batch, {}, on_logits, options);
}

std::span<const TokenChoice> Model::sample(std::span<const TokenRun> batch, std::span<const SampleRow> samples,
                                           const ForwardOptions& options) {
  return parts_->append(batch, samples, {}, options);
}

void Model::rewind(std::span<const KeptRun> runs) { parts_->rewind(runs); }

void Model::guess(std::span<const DraftStart> starts, const GuessSink& on_guesses) {
  parts_->guess(starts, on_guesses);
}

void Model::draft(Sequence& sequence, TokenId next, const DraftSink& on_logits) {
  parts_->draft(sequence, next, on_logits);
}

}  // namespace varve
