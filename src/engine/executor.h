#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "base/ids.h"
#include "engine/disk_place.h"
#include "model/checkpoint_parts.h"
#include "ops/sample.h"
#include "tiers/expert_statistics.h"
#include "tiers/parked.h"

namespace varve {

/// Where guesses at a reply's next tokens may come from.
enum class Drafting {
  kNone,
  kLookup,  // the sequence's own text
  kLayer,   // that, and a draft layer
};

/// What a loaded model can take.
struct Limits {
  int vocabulary;
  int context;                        // tokens of one sequence, prompt and reply together
  int parallel;                       // sequences that run at once
  int chunk_tokens;                   // rows of the largest pass
  int checkpoints;                    // kept at once; at least 1
  int state_tokens = 0;               // a checkpoint's state takes as much memory as the pages of so many tokens
  std::size_t idle_bytes = SIZE_MAX;  // of the device, for what only checkpoints hold and cannot be parked
  Drafting drafting = Drafting::kNone;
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

    bool tentative() const { return samples.size() > 1; }
  };

  /// Receives the draft layer's likeliest next token. Returns the token to go on from, or nothing to stop.
  using GuessSink = std::function<std::optional<TokenId>(const TokenChoice& guess)>;

  virtual ~Executor() = default;

  virtual Limits limits() const = 0;
  virtual ExpertStatistics expert_statistics() const { return {}; }
  virtual DiskPlace disk_place() const { return {}; }
  /// Called once when nothing has run for a while.
  virtual void rest() {}
  virtual std::unique_ptr<Snapshot> save(const Reader& reader) = 0;
  /// Moves what only snapshots hold from the device to RAM, until `most_bytes` are freed. `open` brings it back.
  virtual Parked park(std::size_t most_bytes) = 0;
  /// Whether what `open` would bring back would lie in the way of the largest pass.
  virtual bool crowds(const Snapshot& /*snapshot*/) const { return false; }
  virtual std::string encode(const Snapshot& snapshot, int part) = 0;
  /// Keeps only the first `keep` tokens of the reader's run in the last pass, which was tentative.
  virtual void rewind(Reader& reader, int keep) = 0;

  // These throw OutOfMemory if memory is short, and then no reader has changed.

  /// Goes on from `from`, or starts empty if it is null.
  virtual std::unique_ptr<Reader> open(const Snapshot* from) = 0;
  /// The snapshot of `length` tokens whose parts `read` gives. Throws Error if they do not fit.
  virtual std::unique_ptr<Snapshot> decode(int length, const PartSource& read) = 0;
  /// Appends each run to its reader, in one pass. Returns a choice for each sample, in order, until the next pass.
  virtual std::span<const TokenChoice> forward(std::span<const Run> batch) = 0;
  /// Guesses what follows `next`, which the reader will read next. Only with Drafting::kLayer. It may guess nothing.
  virtual void draft(Reader& reader, TokenId next, const GuessSink& sink) = 0;
};

}  // namespace varve
