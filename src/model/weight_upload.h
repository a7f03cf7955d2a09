#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "model/weights.h"

namespace varve {

/// Reads and packs dense weights on all the workers and sends them to their places, a few dozen megabytes at a time.
/// What lies between the places is overwritten too. `sent` is told how far past the first place the work has come.
void upload_weights(std::span<const WeightLoad> loads, Device& device, cpu::WorkerPool& pool,
                    const std::function<void(std::size_t bytes)>& sent);

}  // namespace varve
