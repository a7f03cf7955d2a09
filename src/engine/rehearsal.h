#pragma once

namespace varve {

class Executor;

/// Runs each shape of window once, for every number of replies, and leaves nothing behind. A card records a pass when
/// it first meets its shape, which takes as long as a round. This stops early if memory is short.
void rehearse_rounds(Executor& executor);

}  // namespace varve
