#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "engine/disk_place.h"
#include "model/checkpoint_parts.h"
#include "ops/sample.h"
#include "tiers/chunk_steps.h"
#include "tiers/expert_statistics.h"
#include "tiers/parked.h"

namespace varve {

struct Inventory;
struct PromptImage;

/// Where guesses at a reply's next tokens may come from.
enum class Drafting {
  kNone,
  kLookup,  // the sequence's own text
  kLayer,   // that, and a draft layer
  kBlock,   // that, and a drafter that makes all its guesses in one pass
};

/// What a loaded model can take.
struct Limits {
  int vocabulary;
  int context;                        // tokens of one sequence, prompt and reply together
  int parallel;                       // sequences that run at once
  int chunk_tokens;                   // the most rows that a device takes at once
  int checkpoints;                    // kept at once; at least 1
  int state_tokens = 0;               // a checkpoint's state takes as much memory as the pages of so many tokens
  std::size_t idle_bytes = SIZE_MAX;  // of the device, for what only checkpoints hold and cannot be parked
  Drafting drafting = Drafting::kNone;
  int narrow_prompt_tokens = 0;  // up to so many are read sooner in narrow passes than in one that is wide
  ChunkSteps chunk_steps = {};
  int chunks_per_pass = 1;  // more keep several cards busy

  /// When the running sequences hold `held_tokens` together.
  int chunk_after(int held_tokens) const { return chunk_steps.rows(chunk_tokens, held_tokens); }
};

/// The model as the scheduler sees it. One thread uses it, and it outlives its readers and snapshots.
class Executor {
 public:
  /// A sequence that is being read. It holds device memory until it is destroyed.
  struct Reader {
    virtual ~Reader() = default;
  };

  /// A reader as it once was. It shares memory with that reader, and with those resumed from it.
  struct Snapshot {
    virtual ~Snapshot() = default;
  };

  struct Run {
    Reader* reader;
    std::span<const TokenId> tokens;
    /// None; or one, to choose what follows the last token; or one for each token, which makes the run tentative. That
    /// allows `rewind`, and is only for a pass of at most kNarrowRows.
    std::span<const SampleRow> samples;
    std::span<const TokenId> upcoming = {};  // the rest of a prompt
    /// After so many of the tokens, a snapshot is wanted. Ascending, inside a run of more than kNarrowRows.
    std::span<const int> marks = {};
    std::span<const std::shared_ptr<const PromptImage>> images = {};  // all of its prompt's

    bool tentative() const { return samples.size() > 1; }
  };

  /// A reader to draft for.
  struct DraftStart {
    Reader* reader;
    std::span<const TokenId> text;  // what it has read, and the token that it will read next
  };

  /// How many tokens of a reader's tentative run stay: at least one.
  struct KeptRun {
    Reader* reader;
    int tokens;
  };

  /// Receives the drafter's likeliest next token for each reader. If it returns true, the draft goes on from those
  /// tokens, which it may change.
  using GuessSink = std::function<bool(std::span<TokenChoice> guesses)>;

  virtual ~Executor() = default;

  virtual Limits limits() const = 0;
  virtual ExpertStatistics expert_statistics() const { return {}; }
  /// Fills in all but the conversations.
  virtual void describe(Inventory& /*inventory*/) const {}
  virtual DiskPlace disk_place() const { return {}; }
  /// Called once when nothing has run for a while.
  virtual void rest() {}
  /// After a failure: throws Error if a device is behind it that can never work again in this process.
  virtual void check_devices() {}
  virtual std::unique_ptr<Snapshot> save(const Reader& reader) = 0;
  /// One for each mark of the reader's run in the last pass.
  virtual std::vector<std::unique_ptr<Snapshot>> take_marks(Reader& reader) = 0;
  /// Moves what only snapshots hold from the device to RAM, until `most_bytes` are freed. `open` brings it back.
  virtual Parked park(std::size_t most_bytes) = 0;
  /// Whether what `open` would bring back would lie in the way of the largest pass.
  virtual bool crowds(const Snapshot& /*snapshot*/) const { return false; }
  virtual std::string encode(const Snapshot& snapshot, int part) = 0;
  /// For all the runs of the last pass, which was tentative, in order.
  virtual void rewind(std::span<const KeptRun> runs) = 0;

  // These throw OutOfMemory if memory is short, and then no reader has changed.

  /// Goes on from `from`, or starts empty if it is null.
  virtual std::unique_ptr<Reader> open(const Snapshot* from) = 0;
  /// A snapshot of `length` tokens from its last part. It cannot be opened until `decode_part` has given it the others.
  /// Both throw Error if a part does not fit.
  virtual std::unique_ptr<Snapshot> decode(int length, std::string_view last) = 0;
  virtual void decode_part(Snapshot& snapshot, int part, std::string_view bytes) = 0;
  /// Appends each run to its reader, in one pass. Returns a choice for each sample, in order, until the next pass.
  virtual std::span<const TokenChoice> forward(std::span<const Run> batch) = 0;
  /// Guesses what follows, for up to kNarrowRows readers in step. Only with a drafter. It may guess nothing.
  virtual void draft(std::span<const DraftStart> starts, const GuessSink& sink) = 0;
};

}  // namespace varve
