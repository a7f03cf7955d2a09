#pragma once

#include <deque>
#include <span>
#include <vector>

#include "model/batch_runner.h"
#include "model/chunk_cuts.h"

namespace varve {

/// Takes a long batch through several stages in chunks, so that each stage works while the next has the chunk before.
///
/// A chunk is a batch of its own, on stand-ins for the sequences, which change only once all chunks are through. The
/// stages move in step. Only their passes run side by side, and those are wide, so no kernel waits for the host. All
/// that takes, frees or hands over memory is done between the steps, on the caller's thread.
class Pipeline {
 public:
  /// The arguments outlive it. The sequences have room for their runs and marks, and `runner` is only copied.
  Pipeline(const BatchRunner& runner, Stages& stages, std::span<const TokenRun> batch,
           std::span<const SampleRow> samples, const ForwardOptions& options);

  /// Returns a choice for each sample. Logits go to the sink, if there is one.
  std::vector<TokenChoice> run(const LogitsSink& on_logits);

 private:
  /// What the run of a part points to.
  struct StandIn {
    RunPart part;
    Sequence sequence;
    std::vector<int> marks;
    std::vector<OwnEmbeddings> embeddings;
  };
  struct Chunk {
    BatchRunner runner;
    std::size_t first_stand_in;
    std::vector<TokenRun> runs = {};
  };

  /// `later_parts` of its run follow this one.
  TokenRun add_stand_in(const RunPart& part, int later_parts, const Cursor& cursor);
  void enter(Chunk& chunk, std::size_t s);
  void finish(Chunk& chunk, const LogitsSink& on_logits);
  void adopt_stand_ins();

  Stages& stages_;
  std::span<const TokenRun> batch_;
  std::size_t width_;
  std::deque<StandIn> stand_ins_;  // in the order of their rows
  std::deque<Chunk> chunks_;
  std::vector<SharedBlock> extra_states_;  // by stage
  std::vector<TokenChoice> choices_;
};

}  // namespace varve
