#include "engine/model_executor.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "engine/core_sharing.h"
#include "engine/image_rows.h"
#include "engine/inventory.h"
#include "model/vision/encoder.h"
#include "ops/accelerator.h"

namespace varve {
namespace {

/// On a card, the shortest wide pass takes as long as several narrow ones.
constexpr int kNarrowPromptTokens = 4 * kNarrowRows;

class ModelExecutor final : public Executor {
 public:
  ModelExecutor(std::unique_ptr<LoadedModel> loaded, const std::filesystem::path& claims_folder)
      : loaded_(std::move(loaded)),
        model_(loaded_->model()),
        cores_(claims_folder, loaded_->plan(), loaded_->pools()) {}

  Limits limits() const override {
    const Plan& plan = loaded_->plan();
    return {.vocabulary = model_.config().vocabulary,
            .context = plan.context,
            .parallel = plan.parallel,
            .chunk_tokens = plan.chunk_rows,
            .checkpoints = plan.prefix_cache.checkpoints,
            .state_tokens = plan.prefix_cache.state_tokens,
            .idle_bytes = plan.prefix_cache.idle_bytes,
            .drafting = loaded_->drafting(),
            .narrow_prompt_tokens = plan.on_cards() ? kNarrowPromptTokens : 0,
            .chunk_steps = plan.chunk_steps,
            .chunks_per_pass = plan.pass_rows / plan.chunk_rows};
  }

  ExpertStatistics expert_statistics() const override { return loaded_->expert_statistics(); }

  void describe(Inventory& inventory) const override {
    inventory.plan = loaded_->plan();
    for (std::size_t stage = 0; stage < inventory.plan->stages.size(); ++stage) {
      inventory.device_names.push_back(loaded_->device(stage).name());
      std::ranges::move(loaded_->residence(stage).expert_map(), std::back_inserter(inventory.experts));
    }
  }

  DiskPlace disk_place() const override { return loaded_->disk_place(); }
  void rest() override {
    cores_.rest();
    loaded_->rest();
  }

  void check_devices() override {
    for (std::size_t stage = 0; stage < loaded_->plan().stages.size(); ++stage) {
      auto* card = dynamic_cast<Accelerator*>(&loaded_->device(stage));
      if (card == nullptr) continue;
      try {
        card->download(nullptr, nullptr, 0);  // only a wait, but a driver answers every call with a fault that stays
      } catch (const Error& error) {
        fail("the {} has failed: {}. Start Varve again; if this recurs, run varve doctor", card->name(), error.what());
      }
    }
  }

  std::unique_ptr<Snapshot> save(const Reader& reader) override {
    return std::make_unique<ModelSnapshot>(model_.save(dynamic_cast<const ModelReader&>(reader).sequence));
  }

  std::vector<std::unique_ptr<Snapshot>> take_marks(Reader& reader) override {
    std::vector<std::unique_ptr<Snapshot>> snapshots;
    for (Checkpoint& mark : model_.take_marks(sequence_of(reader))) {
      snapshots.push_back(std::make_unique<ModelSnapshot>(std::move(mark)));
    }
    return snapshots;
  }

  Parked park(std::size_t most_bytes) override { return model_.park(most_bytes); }

  bool crowds(const Snapshot& snapshot) const override {
    const std::vector<StagePlan>& stages = loaded_->plan().stages;
    for (std::size_t s = 0; s < stages.size(); ++s) {
      const Residence& residence = loaded_->residence(s);
      const std::size_t bytes =
          Model::parked_bytes(dynamic_cast<const ModelSnapshot&>(snapshot).checkpoint, &residence);
      if (bytes > 0 && bytes + stages[s].workspace_bytes > residence.spare_bytes()) return true;
    }
    return false;
  }

  std::string encode(const Snapshot& snapshot, int part) override {
    return model_.encode(dynamic_cast<const ModelSnapshot&>(snapshot).checkpoint, part);
  }

  std::unique_ptr<Snapshot> decode(int length, std::string_view last) override {
    return std::make_unique<ModelSnapshot>(model_.decode(length, last));
  }

  void decode_part(Snapshot& snapshot, int part, std::string_view bytes) override {
    model_.decode_part(dynamic_cast<ModelSnapshot&>(snapshot).checkpoint, part, bytes);
  }

  std::unique_ptr<Reader> open(const Snapshot* from) override {
    if (from == nullptr) return std::make_unique<ModelReader>(model_.start());
    return std::make_unique<ModelReader>(model_.resume(dynamic_cast<const ModelSnapshot&>(*from).checkpoint));
  }

  std::span<const TokenChoice> forward(std::span<const Run> batch) override {
    cores_.work();
    runs_.clear();
    samples_.clear();
    for (const Run& run : batch) {
      const LogitRows logits = run.tentative()       ? LogitRows::kAll
                               : run.samples.empty() ? LogitRows::kNone
                                                     : LogitRows::kLast;
      runs_.push_back({.sequence = &sequence_of(*run.reader),
                       .tokens = run.tokens,
                       .logits = logits,
                       .upcoming = run.upcoming,
                       .marks = run.marks});
      ModelReader& reader = dynamic_cast<ModelReader&>(*run.reader);
      reader.images.fill_in(runs_.back(), reader.sequence.length(), run.images,
                            [this](const Picture& picture) { return loaded_->encoder().encode(picture); });
      samples_.insert(samples_.end(), run.samples.begin(), run.samples.end());
    }
    std::span<const TokenChoice> choices;
    const auto pass = [&] {
      choices = model_.sample(
          runs_, samples_,
          {.tentative = std::ranges::any_of(batch, &Run::tentative), .chunk_rows = loaded_->plan().chunk_rows});
    };
    constexpr int kLongRun = 4096;  // in a shorter one, the experts need every core
    const TokenRun& longest =
        *std::ranges::max_element(runs_, {}, [](const TokenRun& run) { return run.tokens.size(); });
    const int rows = static_cast<int>(longest.tokens.size());
    rows < kLongRun ? pass() : loaded_->read_at_length(longest.sequence->length() + rows, pass);
    return choices;
  }

  void rewind(std::span<const KeptRun> runs) override {
    std::vector<varve::KeptRun> kept;
    for (const auto& [reader, tokens] : runs) kept.push_back({&sequence_of(*reader), tokens});
    model_.rewind(kept);
  }

  void draft(std::span<const DraftStart> starts, const GuessSink& sink) override {
    std::vector<varve::DraftStart> sequences;
    for (const auto& [reader, text] : starts) {
      sequences.push_back(
          {&sequence_of(*reader), text.back(), Shortlist::eighths_for(text, model_.config().vocabulary)});
    }
    model_.guess(sequences, sink);
  }

 private:
  struct ModelReader final : Reader {
    explicit ModelReader(Sequence opened) : sequence(std::move(opened)) {}
    Sequence sequence;
    ImageRows images;
  };

  struct ModelSnapshot final : Snapshot {
    explicit ModelSnapshot(Checkpoint saved) : checkpoint(std::move(saved)) {}
    Checkpoint checkpoint;
  };

  static Sequence& sequence_of(Reader& reader) { return dynamic_cast<ModelReader&>(reader).sequence; }

  std::unique_ptr<LoadedModel> loaded_;
  Model& model_;
  CoreSharing cores_;
  std::vector<TokenRun> runs_;
  std::vector<SampleRow> samples_;
};

}  // namespace

std::unique_ptr<Executor> load_executor(const ModelFile& file, const LoadOptions& options, const Progress& progress,
                                        const DeviceMaker& make_device) {
  return make_executor(std::make_unique<LoadedModel>(file, options, progress, make_device));
}

std::unique_ptr<Executor> make_executor(std::unique_ptr<LoadedModel> loaded,
                                        const std::filesystem::path& claims_folder) {
  return std::make_unique<ModelExecutor>(std::move(loaded), claims_folder);
}

}  // namespace varve
