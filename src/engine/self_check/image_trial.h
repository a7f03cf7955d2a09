#pragma once

#include "engine/self_check/trials.h"
#include "ops/vision.h"

namespace varve::self_check {

/// Each of an image encoder's ops, once.
Trial image_trial(PatchGrid grid, int heads, int head_size);

}  // namespace varve::self_check
