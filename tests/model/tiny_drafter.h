#pragma once

#include <string>

#include "model/harness.h"
#include "support/gguf_writer.h"

namespace varve::testing {

/// The DFlash2 of tests/fixtures/tiny-dflash, for kQuantisedFlash or kDense. Its window is 5, and it is all F32.
GgufWriter tiny_drafter(const Tiny& trunk);

/// The same as Strata would have it.
std::string as_pack(const GgufWriter& drafter);

}  // namespace varve::testing
