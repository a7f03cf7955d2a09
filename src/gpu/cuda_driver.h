#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gpu/driver.h"

namespace varve::gpu {

struct CardList {
  /// The cards that this build has kernels for, in the driver's order.
  std::vector<CardInfo> cards;
  /// Why there are none, or why some were left out.
  std::string problem;
};

/// Never throws for want of a driver or a card, and takes none of a card's memory.
CardList list_cuda_cards();

/// Opens `list_cuda_cards().cards[index]`, with every kernel loaded.
std::unique_ptr<Driver> open_cuda_card(int index);

}  // namespace varve::gpu
