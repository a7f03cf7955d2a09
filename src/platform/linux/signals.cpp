#include "platform/signals.h"

#include <semaphore.h>

#include <atomic>
#include <csignal>
#include <utility>

#include "base/error.h"

namespace varve {
namespace {

// A signal handler may touch only lock-free atomics and a few calls, sem_post among them.
sem_t wake;
std::atomic<bool> signalled;
std::atomic<bool> listening;

void on_signal(int /*number*/) {
  signalled = true;
  sem_post(&wake);
}

void handle_stop_signals(void (*handler)(int), StopSignals::Catch which) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(SA_RESTART | SA_RESETHAND);
  sigaction(SIGINT, &action, nullptr);
  if (which == StopSignals::Catch::kBoth) sigaction(SIGTERM, &action, nullptr);
}

}  // namespace

StopSignals::StopSignals(std::function<void()> on_stop, Catch which) : which_(which) {
  require(!listening.exchange(true), "one StopSignals exists at a time");
  signalled = false;
  sem_init(&wake, 0, 0);
  listener_ = std::thread([tell = std::move(on_stop)] {
    while (sem_wait(&wake) != 0) {
    }
    if (signalled && tell) tell();
  });
  handle_stop_signals(on_signal, which_);
}

StopSignals::~StopSignals() {
  handle_stop_signals(SIG_DFL, which_);
  sem_post(&wake);
  listener_.join();
  listening = false;
}

bool StopSignals::received() const { return signalled; }

}  // namespace varve
