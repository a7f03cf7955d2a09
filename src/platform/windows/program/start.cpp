// What every program sets up before main, so that the rest of the code finds a process much like one on Linux. The
// manifest beside this makes arguments, variables and paths UTF-8.

#include <fcntl.h>
#include <winsock2.h>

#include <cstdio>
#include <cstdlib>

#include "platform/windows/system.h"

// After windows.h, which it needs.
#include <timeapi.h>

namespace varve {
namespace {

/// UTF-8 and escape sequences. The console outlives the process, so it is left as it was found.
class Console {
 public:
  Console() {
    SetConsoleCP(CP_UTF8);
    SetConsoleOutputCP(CP_UTF8);
    if (GetConsoleMode(screen_, &mode_)) SetConsoleMode(screen_, mode_ | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  }
  ~Console() {
    SetConsoleCP(input_page_);
    SetConsoleOutputCP(output_page_);
    SetConsoleMode(screen_, mode_);
  }

 private:
  UINT input_page_ = GetConsoleCP();
  UINT output_page_ = GetConsoleOutputCP();
  HANDLE screen_ = GetStdHandle(STD_ERROR_HANDLE);
  DWORD mode_ = 0;
};

/// Windows would move a server whose window is hidden to slow clocks and efficiency cores, and wake it in steps of 16
/// ms.
void keep_full_speed() {
  PROCESS_POWER_THROTTLING_STATE never{PROCESS_POWER_THROTTLING_CURRENT_VERSION, 0, 0};
  for (const ULONG kind :
       {PROCESS_POWER_THROTTLING_EXECUTION_SPEED, PROCESS_POWER_THROTTLING_IGNORE_TIMER_RESOLUTION}) {
    never.ControlMask |= kind;  // one by one, as Windows 10 refuses the second
    SetProcessInformation(GetCurrentProcess(), ProcessPowerThrottling, &never, sizeof never);
  }
  timeBeginPeriod(1);
}

bool start() {
  _set_fmode(_O_BINARY);
  std::setvbuf(stderr, nullptr, _IONBF, 0);  // a log that goes to a file or a pipe would be held back
  SetErrorMode(SEM_FAILCRITICALERRORS);      // a library that cannot be loaded is an error, not a dialogue
  SetDllDirectoryW(L"");                     // and none is loaded from the working folder
  keep_full_speed();
  WSADATA sockets{};
  return WSAStartup(MAKEWORD(2, 2), &sockets) == 0;
}

const Console kConsole;
[[maybe_unused]] const bool kStarted = start();

}  // namespace
}  // namespace varve
