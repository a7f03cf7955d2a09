#include "platform/terminal.h"

#include <unistd.h>

namespace varve {

bool is_terminal(StandardStream stream) {
  constexpr int kDescriptors[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
  return isatty(kDescriptors[static_cast<int>(stream)]) == 1;
}

bool can_ask_user() { return is_terminal(StandardStream::kError) && tcgetpgrp(STDIN_FILENO) == getpgrp(); }

}  // namespace varve
