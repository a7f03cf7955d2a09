#pragma once

// A block drafter's equations, and where the values of its two kinds of pass lie. The inputs of each come first and
// are one run of memory, so that one transfer fills them.

#include <cstddef>
#include <cstdint>

#include "model/block_weights.h"
#include "ops/block_draft.h"

namespace varve {

struct CellMaking {
  int rows;
  CellPlace* places;
  float* rotary;
  std::size_t input_bytes;

  float* context;
  float* normalised;
  float* keys;  // of every layer
  float* values;
};

struct BlockValues {
  BlockRows rows;
  BlockContext* contexts;
  std::int32_t* embedding_of_row;
  float* rotary;
  float* embeddings;  // that of each block's first token, and then the mask's
  std::size_t input_bytes;

  float* residual;
  float* normalised;
  float* shifts;
  float* input;  // of attention or the feed-forward network
  float* output;
  float* queries;
  float* keys;
  float* values;
  float* mixed;
  float* gate;
  float* up;
  float* hidden;
  float* logits;
  float* selector_hidden;
};

/// What the selector needs of each row, in mapped memory.
struct BlockResults {
  DraftCandidate* candidates;
  float* selector_hidden;
};

CellMaking carve_cell_making(const BlockConfig& config, int rows, Arena& arena);
BlockValues carve_block_values(const BlockConfig& config, BlockRows rows, Arena& arena);

CellRing ring_of(const BlockConfig& config);
/// The angles of consecutive positions, as the ops take them. Returns the end of what it wrote.
float* write_block_rotary(const BlockConfig& config, int first_position, int rows, float* out);

class BlockLayers {
 public:
  /// The arguments outlive it.
  BlockLayers(Device& device, const BlockConfig& config, const BlockWeights& weights)
      : device_(device), ops_(device.block_draft_ops()), config_(config), weights_(weights) {}

  /// `taps` is [rows, tap width].
  void make_cells(const CellMaking& cells, const float* taps);
  /// `output` is the trunk's.
  void guess(const BlockValues& v, const Matrix& output, const BlockResults& results);

 private:
  /// Leaves the input of a layer's half, and returns what that half adds to the residual once it has left its output.
  Convolution enter(const BlockValues& v, const ConvolvedWeights& weights, const Convolution& pending);
  void attend(const BlockValues& v, int layer);
  void feed_forward(const BlockValues& v, const FeedForward& weights);

  Device& device_;
  BlockDraftOps& ops_;
  const BlockConfig& config_;
  const BlockWeights& weights_;
};

}  // namespace varve
