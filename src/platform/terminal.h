#pragma once

namespace varve {

enum class StandardStream { kInput, kOutput, kError };

/// Whether a person is at the other end, rather than a file or a pipe.
bool is_terminal(StandardStream stream);

/// Whether a question on standard error would be seen, and its answer could be read. A job in the background of a
/// terminal would be stopped for trying.
bool can_ask_user();

}  // namespace varve
