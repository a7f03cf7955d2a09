#pragma once

#include <functional>
#include <map>
#include <vector>

#include "engine/prompt_image.h"
#include "model/input.h"

namespace varve {

/// Gives the runs of one sequence their images' embeddings and positions. An image is encoded when the first run
/// reaches it, and forgotten once one starts past it.
class ImageRows {
 public:
  /// Returns a row of the model's width for each token.
  using Encode = std::function<std::vector<float>(const Picture& picture)>;

  /// `run` follows `start` tokens of the prompt that has `images`. What it is given lasts until the next call. Throws
  /// what `encode` throws, and may then be called again.
  void fill_in(TokenRun& run, int start, PromptImages images, const Encode& encode);

 private:
  void place(int start, int end, PromptImages images);

  std::map<int, std::vector<float>> encoded_;  // by where the image ends
  std::vector<Position> positions_;
  std::vector<OwnEmbeddings> embeddings_;
};

}  // namespace varve
