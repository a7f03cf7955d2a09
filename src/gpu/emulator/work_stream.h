#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "gpu/emulator/multiprocessor.h"

namespace varve::gpu::emulator {

/// Runs tasks in order on a thread of its own. Once one has failed the rest are skipped, and queries throw its error.
class WorkStream {
 public:
  using Task = std::function<void(Multiprocessor&)>;
  /// A count of tasks.
  using Ticket = std::uint64_t;

  explicit WorkStream(const EmulatedCard& card);

  void push(Task task);
  Ticket pushed();
  bool reached(Ticket ticket);
  void await(Ticket ticket);
  /// Waits for the tasks pushed so far, and never throws.
  void drain();

  /// Skips the remaining tasks, and ends a kernel that spins.
  void cancel() { thread_.request_stop(); }
  void join() { thread_.join(); }

 private:
  void work(const EmulatedCard& card, const std::stop_token& stop);
  void throw_if_failed() const;

  std::mutex mutex_;
  std::condition_variable_any task_pushed_;
  std::condition_variable task_done_;
  std::deque<Task> tasks_;
  Ticket pushed_ = 0;
  Ticket done_ = 0;
  std::string failure_;
  std::jthread thread_;
};

}  // namespace varve::gpu::emulator
