#pragma once

#include <array>

#include "format/model_file.h"
#include "ops/vision.h"

namespace varve {

/// The settings of an image encoder, from its `mmproj` file.
struct VisionConfig {
  /// Reads only metadata. Throws Error if the file is not such an encoder.
  static VisionConfig read(const ModelFile& file);

  /// The side of the square that becomes one row of the text model.
  int token_pixels() const { return patch_side * kMergeSide; }
  int head_size() const { return width / heads; }
  int patch_values() const { return kColours * patch_side * patch_side; }

  int layers;
  int width;
  int feed_forward_width;
  int heads;
  int patch_side;  // in pixels
  int table_side;  // of the learnt positions
  int output_width;
  float epsilon;
  std::array<float, kColours> mean;
  std::array<float, kColours> deviation;
};

}  // namespace varve
