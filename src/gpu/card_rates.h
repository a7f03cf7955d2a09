#pragma once

#include <cstddef>

#include "gpu/driver.h"

namespace varve::gpu {

/// In bytes and operations a second.
struct CardRates {
  double link;
  double memory;      // only if `bytes` was far more than the card's cache
  double arithmetic;  // of the matrix units, on halves
};

/// It borrows `bytes` of the card and of pinned RAM, and takes about as long as four copies of them.
CardRates measure_rates(Driver& driver, std::size_t bytes);

}  // namespace varve::gpu
