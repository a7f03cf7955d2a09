#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/log.h"
#include "model/checkpoint_parts.h"
#include "model/input.h"
#include "model/sequence.h"
#include "model/sizes.h"
#include "model/stage_place.h"
#include "tiers/parked.h"

namespace varve {

/// A loaded model. One thread uses it at a time.
class Model {
 public:
  /// Checks the file's tensors and then loads them. `places` cover the layers in order. The file, the pool and what
  /// the places point to outlive the model. With `draft_file`, which may be `file`, the last stage also gets its draft
  /// layer or block drafter.
  Model(const ModelFile& file, std::span<const StagePlace> places, cpu::WorkerPool& pool, const Progress& progress = {},
        const ModelFile* draft_file = nullptr);
  ~Model();

  const ModelConfig& config() const;
  /// Of each layer of the trunk that has routed experts.
  std::vector<ExpertBank> expert_banks() const;

  /// An empty sequence.
  Sequence start();
  /// Copies nothing on a device: the checkpoint shares the sequence's pages and its present state.
  Checkpoint save(const Sequence& sequence);
  /// A checkpoint for each mark of the sequence's run in the last pass.
  std::vector<Checkpoint> take_marks(Sequence& sequence);
  /// Any number of sequences may go on from one checkpoint. Whatever of it is parked comes back, and stays in RAM too.
  Sequence resume(const Checkpoint& checkpoint);
  /// Moves the states and pages that only checkpoints hold to their stages' parking lots, until `most_bytes` are freed.
  /// What a lot already has is not copied again.
  Parked park(std::size_t most_bytes);
  /// What `resume` would have to bring back, to one residence or to all.
  static std::size_t parked_bytes(const Checkpoint& checkpoint, const Residence* to = nullptr);
  /// One of its parts, from wherever it lies.
  std::string encode(const Checkpoint& checkpoint, int part) const;
  /// A checkpoint of `length` tokens from its last part. It cannot be used until `decode_part` has given it the others.
  /// Both throw Error if a part does not fit this model, and may be called again after OutOfMemory.
  Checkpoint decode(int length, std::string_view last);
  void decode_part(Checkpoint& checkpoint, int part, std::string_view bytes);

  /// Appends each run to its sequence, in one pass; a sequence occurs once in `batch`. Any number of rows will do,
  /// memory allowing. If memory is short it throws Error and no sequence has changed.
  void forward(std::span<const TokenRun> batch, const LogitsSink& on_logits, const ForwardOptions& options = {});
  /// The same, but the logits stay on the device, which chooses a token from each row of them as `samples` say. There
  /// are at most kLogitSliceRows of those, and their adjustments are in the host's memory. The choices last until the
  /// next call.
  std::span<const TokenChoice> sample(std::span<const TokenRun> batch, std::span<const SampleRow> samples,
                                      const ForwardOptions& options = {});

  /// Shortens consecutive runs of the last pass, which was tentative; only a run that is alone here to no tokens. A run
  /// is rewound at most once, and not once its sequence has been saved.
  void rewind(std::span<const KeptRun> runs);
  void rewind(Sequence& sequence, int keep) { rewind(std::array{KeptRun{&sequence, keep}}); }

  /// Only with a drafter. Guesses, for as long as the sink asks, the tokens after each `next`, for up to kNarrowRows
  /// sequences in step. The trunk's state does not change, even if this throws for want of memory.
  ///
  /// A block drafter stops at the end of its block. A draft layer guesses nothing unless all have read something since
  /// their last draft; and should one then read another token than its `next`, its later drafts are a little worse.
  void guess(std::span<const DraftStart> starts, const GuessSink& on_guesses);
  /// The same for one sequence, with whole logits.
  void draft(Sequence& sequence, TokenId next, const DraftSink& on_logits);

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace varve
