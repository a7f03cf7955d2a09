#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>

#include "base/ids.h"
#include "model/shortlist.h"
#include "ops/sample.h"

namespace varve {

class Probe;
class Sequence;

/// A token's rotary position: time, row and column. They are equal for text.
using Position = std::array<int, 3>;

/// Consecutive rows of a run that bring their own embeddings, such as an image's.
struct OwnEmbeddings {
  int first_row;
  std::span<const float> values;  // [rows, width]
};

enum class LogitRows { kNone, kLast, kAll };

/// Tokens to append to one sequence: a segment of a batch.
struct TokenRun {
  Sequence* sequence;
  std::span<const TokenId> tokens;  // at least one, all in the vocabulary
  LogitRows logits = LogitRows::kLast;
  /// One for each token; or none, and they count on from one past the highest so far.
  std::span<const Position> positions = {};
  std::span<const OwnEmbeddings> embeddings = {};
  /// What the sequence is likely to read next, so that its n-gram rows can leave the disk meanwhile.
  std::span<const TokenId> upcoming = {};
  /// After so many of the tokens, the state is kept for `Model::take_marks`. Ascending, inside a run of more than
  /// kNarrowRows.
  std::span<const int> marks = {};

  int rows() const { return static_cast<int>(tokens.size()); }
};

/// How much of a sequence's run in a tentative pass stays.
struct KeptRun {
  Sequence* sequence;
  int tokens;
};

/// A sequence to draft for, and the token that it will read next.
struct DraftStart {
  Sequence* sequence;
  TokenId next;
  int shortlist = Shortlist::kWhole;  // of a draft layer, in eighths
};

/// Receives the logits that follow `tokens[row]` of the run `batch[run]`, in order. It may change them, and may not
/// keep them or call the model.
using LogitsSink = std::function<void(int run, int row, std::span<float> logits)>;

/// Receives the drafter's guess at one more token, and its logits, which last only for the call. It returns the
/// token to go on from, or nothing to end the draft.
using DraftSink = std::function<std::optional<TokenId>(const TokenChoice& guess, std::span<const float> logits)>;

/// Receives the drafter's guess at one more token of each sequence. If it returns true, the draft goes on from
/// their tokens, which it may change.
using GuessSink = std::function<bool(std::span<TokenChoice> guesses)>;

/// Receives the residual after a layer: [rows of the batch, streams, width].
using TapSink = std::function<void(int layer, std::span<const float> residual)>;

struct ForwardOptions {
  /// Allows `Model::rewind` until the next pass. Only for batches of at most kNarrowRows rows.
  bool tentative = false;
  std::span<const int> tapped_layers = {};  // ascending
  TapSink on_tap = {};
  Probe* probe = nullptr;
  /// With several stages, and neither taps nor a probe: a batch of more rows goes through them as a pipeline of such
  /// chunks. 0 for never.
  int chunk_rows = 0;
};

}  // namespace varve
