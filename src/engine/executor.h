#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "base/ids.h"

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
  int context;         // tokens of one sequence, prompt and reply together
  int parallel;        // sequences that run at once
  int chunk_tokens;    // rows of the largest pass
  int idle_sequences;  // kept between requests; at least 1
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
    bool wants_logits;  // those that follow the last token
    /// Gives the logits of every token, in order, and allows `rewind`. Only in a pass of at most kNarrowRows.
    bool tentative = false;
  };

  /// Receives the logits of `batch[run]`, which last only for the call.
  using Sink = std::function<void(int run, std::span<const float> logits)>;

  /// Receives the draft layer's logits for one more token. Returns the token to go on from, or nothing to stop.
  using DraftSink = std::function<std::optional<TokenId>(std::span<const float> logits)>;

  virtual ~Executor() = default;

  virtual Limits limits() const = 0;
  virtual std::unique_ptr<Snapshot> save(const Reader& reader) = 0;
  /// Keeps only the first `keep` tokens of the reader's run in the last pass, which was tentative.
  virtual void rewind(Reader& reader, int keep) = 0;

  // These throw OutOfMemory if memory is short, and then no reader has changed.

  /// Goes on from `from`, or starts empty if it is null.
  virtual std::unique_ptr<Reader> open(const Snapshot* from) = 0;
  /// Appends each run to its reader, in one pass.
  virtual void forward(std::span<const Run> batch, const Sink& sink) = 0;
  /// Guesses what follows `next`, which the reader will read next. Only with Drafting::kLayer. It may guess nothing.
  virtual void draft(Reader& reader, TokenId next, const DraftSink& sink) = 0;
};

}  // namespace varve
