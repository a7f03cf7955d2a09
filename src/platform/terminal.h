#pragma once

namespace varve {

enum class StandardStream { kInput, kOutput, kError };

/// Whether a person is at the other end, rather than a file or a pipe.
bool is_terminal(StandardStream stream);

}  // namespace varve
