#include "platform/terminal.h"

#include "platform/windows/system.h"

namespace varve {

// Not _isatty, which takes NUL for a terminal.
bool is_terminal(StandardStream stream) {
  constexpr DWORD kHandles[] = {STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE};
  DWORD mode = 0;
  return GetConsoleMode(GetStdHandle(kHandles[static_cast<int>(stream)]), &mode);
}

bool can_ask_user() { return is_terminal(StandardStream::kError) && is_terminal(StandardStream::kInput); }

}  // namespace varve
