#pragma once

#include "gpu/emulator/emulator.h"
#include "gpu/emulator/thread.h"

namespace varve::gpu::emulator {

TileLayout tile_layout(EmulatedFamily family);

}  // namespace varve::gpu::emulator
