#include "platform/signals.h"

#include <atomic>
#include <csignal>
#include <utility>

#include "base/error.h"
#include "platform/windows/system.h"

namespace varve {
namespace {

const HANDLE kWake = CreateEventW(nullptr, FALSE, FALSE, nullptr);
std::atomic<bool> signalled;
std::atomic<bool> listening;

/// The C library restores the default before it calls this, so the same signal again ends the process.
void on_signal(int /*number*/) {
  signalled = true;
  SetEvent(kWake);
}

/// Ctrl-Break and the closing of the console stand in for SIGTERM. Each comes on a new thread.
BOOL WINAPI on_console_event(DWORD event) {
  if (event == CTRL_C_EVENT) return FALSE;
  std::raise(SIGTERM);
  // Returning from any of the others would end the process. Windows waits five seconds for it to end by itself.
  if (event != CTRL_BREAK_EVENT) Sleep(INFINITE);
  return TRUE;
}

void handle_stop_signals(void (*handler)(int), StopSignals::Catch which) {
  std::signal(SIGINT, handler);
  if (which != StopSignals::Catch::kBoth) return;
  std::signal(SIGTERM, handler);
  // Never removed: that would wait for a handler that is waiting for the process to end.
  [[maybe_unused]] static const BOOL added = SetConsoleCtrlHandler(on_console_event, TRUE);
}

}  // namespace

StopSignals::StopSignals(std::function<void()> on_stop, Catch which) : which_(which) {
  require(!listening.exchange(true), "one StopSignals exists at a time");
  signalled = false;
  ResetEvent(kWake);
  listener_ = std::thread([tell = std::move(on_stop)] {
    WaitForSingleObject(kWake, INFINITE);
    if (signalled && tell) tell();
  });
  handle_stop_signals(on_signal, which_);
}

StopSignals::~StopSignals() {
  handle_stop_signals(SIG_DFL, which_);
  SetEvent(kWake);
  listener_.join();
  listening = false;
}

bool StopSignals::received() const { return signalled; }

}  // namespace varve
