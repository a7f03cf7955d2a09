#pragma once

#include "model/vision/encoder.h"

namespace varve {

/// The same for the same size.
Picture noise_picture(int width, int height);

/// The largest relative error of any row, or infinity if one is not a number.
double worst_row_error(std::span<const float> got, std::span<const float> expected, std::size_t width);

/// The same of the rows that `encoder` makes of a picture, against the reference.
double encoder_error(VisionEncoder& encoder, cpu::WorkerPool& pool);

}  // namespace varve
