#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "model/cursor.h"

namespace varve {

/// Device memory that is given back when its last holder lets go.
using SharedBlock = std::shared_ptr<std::uint8_t>;

/// What a sequence has left on one stage.
struct StageMemory {
  SharedBlock state;
  std::vector<SharedBlock> pages;
};

/// What a sequence has left in the draft layer. Cell i reads the trunk's residual at token i and also token i + 1, so
/// the cells lag behind the trunk; the residuals of the tokens between wait in the state.
///
/// A block drafter has only `state`, which is its ring of cells, and `first_cell`.
struct DraftMemory {
  struct Row {
    TokenId token;
    Position position;
  };

  SharedBlock state;
  std::vector<SharedBlock> pages;
  int cells = 0;
  int side = 0;              // which of the state's two places has the indexer's open block
  std::vector<Row> waiting;  // at most kNarrowRows
  int first_cell = 0;        // the ring has the cells from this position to the sequence's end
};

struct KeptBlock;

/// All that a model remembers of the tokens it has read. Only the model looks inside. Like a Sequence, it must be
/// destroyed on the model's thread and before the model.
class Checkpoint {
 public:
  int length() const { return cursor_.length; }

 private:
  friend class Model;
  friend class CheckpointCodec;
  friend class CheckpointKeeper;

  Cursor cursor_;
  /// For each stage and then the drafter, its state and then its pages.
  std::vector<std::shared_ptr<KeptBlock>> blocks_;
  DraftMemory draft_;  // without its blocks
};

/// A text that a model is reading. `Model::start` and `Model::resume` make one.
class Sequence {
 public:
  Sequence(Sequence&&) = default;
  Sequence& operator=(Sequence&&) = default;

  int length() const { return cursor_.length; }

 private:
  friend class Model;
  friend class BatchRunner;
  friend class CheckpointKeeper;
  friend class Pipeline;
  Sequence() = default;

  /// Its run in a tentative pass.
  struct Undo {
    std::uint64_t pass = 0;
    int first_row = 0;
    Cursor before;
  };

  Cursor cursor_;
  std::vector<StageMemory> stages_;
  DraftMemory draft_;
  /// For each stage, the state before the last pass. The next pass writes over it, unless a checkpoint holds it too.
  std::vector<SharedBlock> previous_states_;
  Undo undo_;
  std::vector<Sequence> marks_;  // itself at each mark of its last run, without pages
};

}  // namespace varve
