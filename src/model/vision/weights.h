#pragma once

// An image encoder's weights stay in its file. They pass through the device a block at a time, each in the place of
// the one before, so that they take neither VRAM nor RAM between images.

#include <vector>

#include "model/vision/config.h"
#include "model/vision/parcel.h"

namespace varve {

/// Offsets in a parcel.
struct VisionNorm {
  std::size_t weight;
  std::size_t bias;
};

struct VisionLinear {
  Parcel::PlacedMatrix matrix;
  std::size_t bias;
};

/// Each part ends with the norm that the next one begins with, since adding to the residual and normalising are one op.
struct VisionWeights {
  /// Checks every tensor's shape. Throws Error.
  VisionWeights(const ModelFile& file, const VisionConfig& config);

  std::size_t largest_parcel() const;

  struct Entrance {
    Parcel parcel;
    VisionLinear patches;
    std::size_t table;
    VisionNorm next_norm;
  };
  struct Block {
    Parcel parcel;
    VisionLinear qkv, out;
    VisionNorm norm;
    VisionLinear up, down;
    VisionNorm next_norm;
  };
  struct Merger {
    Parcel parcel;
    VisionLinear up;
    Parcel::PlacedMatrix down;
    std::vector<float> down_bias;  // the host adds it
  };

  Entrance entrance;
  std::vector<Block> blocks;
  Merger merger;
};

}  // namespace varve
