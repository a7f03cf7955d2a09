#pragma once

#include <set>
#include <span>

#include "engine/prefix_tree.h"
#include "engine/request.h"

namespace varve {

/// Inside long text, checkpoints are this far apart, or half as far as from its end if that is more.
inline constexpr int kCheckpointInterval = 4096;
/// Where a prompt parts from the texts before it, it gets a checkpoint if that would save so many tokens.
inline constexpr int kTokensWorthAState = 128;

/// The lengths at which a text of `length` tokens, of which `reuse` has some, gets checkpoints. `landmarks`
/// ascend. None takes a wide pass of its own, but each takes a state's memory.
std::set<int> checkpoint_points(int length, const Reuse& reuse, std::span<const Landmark> landmarks);

}  // namespace varve
