#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "gpu/driver.h"

namespace varve::gpu {

struct CardList {
  /// The cards that can be used, as `gpu:N` numbers them: NVIDIA's and then AMD's, each in its driver's order.
  std::vector<CardInfo> cards;
  /// Each of the others, and why it is left out.
  std::vector<std::string> skipped;
  /// The vendors' libraries that are loaded, each with its version and its file.
  std::vector<std::string> libraries;
  /// If there are no cards, why.
  std::string problem;

  /// Throws Error if there is no such card.
  const CardInfo& at(int index) const;
};

/// Never throws for want of a driver or a card, and takes none of a card's memory. AMD's runtime is looked for in
/// `lib_dirs` first. Once one is loaded, the process keeps it.
CardList list_cards(std::span<const std::string> lib_dirs = {});

/// Opens `list_cards().cards[index]`, with every kernel loaded. A card may be open more than once. If it
/// keeps a call waiting for `hang_limit`, the process ends with a message.
std::unique_ptr<Driver> open_driver(int index, std::span<const std::string> lib_dirs = {},
                                    std::chrono::seconds hang_limit = std::chrono::minutes(5));

}  // namespace varve::gpu
