#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tiers/planner/planning.h"

namespace varve {

/// One card's part in a layout.
struct Seat {
  int card;
  Bytes budget;
  int layers = 0;
};

/// Cards in the order in which they take the layers, and what the planner expects of them.
struct Layout {
  std::vector<Seat> seats;
  /// The first card that cannot hold the least that its layers need, and why. The rest is known only without one.
  std::optional<int> short_card = {};
  std::string shortage = {};

  int context = 0;
  bool int8_kv = false;
  // Predicted seconds.
  double window = 0;
  double short_prompt = 0;
  double long_prompt = 0;

  bool fits() const { return !short_card; }
  /// Whether it gives up nothing of `other`'s context, KV, decoding or short prompts.
  bool matches(const Layout& other) const;
  /// By more than two measurements of one machine differ, so that a restart usually keeps its layout.
  bool faster_than(const Layout& other) const;
};

/// `planning` has no stages yet, or only the CPU's, here and below. That one's time is not predicted.
void add_stages(Planning& planning, const std::vector<Seat>& seats);
Layout assess(Planning planning, std::vector<Seat> seats);

/// Whether `layout` is to replace `held`. What matches `alone`, if that fits, comes before all else.
bool is_better(const Layout& layout, const Layout& held, const Layout& alone);
/// Shares the layers among `seats`, of which there are no more than layers.
Layout best_split(const Planning& planning, std::vector<Seat> seats, const Layout& alone);

}  // namespace varve
