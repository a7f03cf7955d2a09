#pragma once

#include <vector>

#include "model/block_config.h"
#include "model/weights.h"

namespace varve {

/// What surrounds each half of a block drafter's layer: a norm, and a convolution on either side.
struct ConvolvedWeights {
  const float* norm;
  const float* base;  // [before and after, 2, width]
  Matrix shifts;
};

struct BlockLayerWeights {
  ConvolvedWeights around_attention, around_feed_forward;
  Matrix query, key, value, out;
  const float* query_norm;
  const float* key_norm;
  FeedForward feed_forward;
};

/// The places of a block drafter's weights on its device, and what is to be read into them.
struct BlockWeights {
  Matrix context;  // from the taps to what all layers make a cell of
  const float* context_norm;
  const float* key_norms;  // those of the layers, end to end
  std::vector<BlockLayerWeights> layers;
  const float* output_norm;
  Matrix selector_hidden;
  std::vector<WeightLoad> loads;  // by ascending address
};

// The selector's two tables, whose rows the host looks up.
inline constexpr const char* kPredecessorTensor = "selector_predecessor.weight";
inline constexpr const char* kSuccessorTensor = "selector_successor.weight";

/// Checks all the file's tensors, and gives those that the device needs a place in `memory`. It reads none of them.
BlockWeights place_block_weights(const ModelFile& file, const BlockConfig& config, Arena& memory);

}  // namespace varve
