#pragma once

#include <memory>

#include "gpu/driver.h"

namespace varve::self_check {

/// The seconds that the products of a layer take while decoding, at Flash-Next's shapes and with no misses. It runs for
/// a fifth of a second, in half a GiB of the card's memory. Throws Error.
double time_layer(std::unique_ptr<gpu::Driver> driver);

}  // namespace varve::self_check
