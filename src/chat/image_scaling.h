#pragma once

#include "format/picture.h"

// Images are scaled as the model's makers do it.

namespace varve {

struct ImageGrid {
  int rows;
  int columns;

  bool operator==(const ImageGrid&) const = default;
};

/// The whole tokens that are nearest to a size in pixels, scaled to be no fewer than `least` and no more than `most`.
ImageGrid grid_for(int width, int height, int token_pixels, int least, int most);

/// Antialiased and bicubic, first across and then down.
Picture resized(Picture picture, int width, int height);

}  // namespace varve
