#pragma once

// A dense model that its cards cannot hold leaves its first layers to the CPU. The cards keep the last, and with them
// the head and the drafter.

#include <optional>
#include <vector>

#include "tiers/planner/layouts.h"

namespace varve {

/// Cards for all but as few layers as will do, in place of `on_cards`. Nothing if that is good as it is, or if this
/// would not help. It takes the first of `seats`, or all of them if `named`. `planning` has no stages yet.
std::optional<Layout> with_layers_on_cpu(const Planning& planning, const std::vector<Seat>& seats, bool named,
                                         const Layout& on_cards);

/// Adds the CPU's stage for the layers that `layout` leaves, if it leaves any.
void add_cpu_layers(Planning& planning, const Layout& layout);

}  // namespace varve
