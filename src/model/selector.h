#pragma once

#include <vector>

#include "format/model_file.h"
#include "model/block_config.h"
#include "ops/block_draft.h"
#include "ops/sample.h"

namespace varve {

/// Makes a block's guesses follow on from each other. Among the candidates v of a row, it picks the highest
///   S(v) = logit[v] + <predecessor[the token before] * hidden, successor[v]>,
/// with the confidence softmax(S). A guess reads only a few rows of the two tables, so they stay in their file.
class Selector {
 public:
  /// The file outlives it.
  Selector(const ModelFile& file, const BlockConfig& config);

  /// The result has TokenChoice::kNone if the scores are no numbers.
  TokenChoice pick(const DraftCandidate* candidates, const float* hidden, TokenId before);

 private:
  const Tensor& predecessors_;
  const Tensor& successors_;
  int considered_;
  std::vector<float> wanted_, successor_;
};

}  // namespace varve
