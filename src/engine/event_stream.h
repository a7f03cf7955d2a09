#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "engine/request.h"

namespace varve {

/// Carries one request's events between two threads. The sender never waits for the reader.
class EventQueue {
 public:
  void push(Event event);
  std::optional<Event> pop(std::chrono::milliseconds patience);

  void abandon() { abandoned_ = true; }
  bool abandoned() const { return abandoned_; }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<Event> events_;
  std::atomic<bool> abandoned_ = false;
};

/// The reader's end. Destroying it cancels the request, at any stage.
class EventStream {
 public:
  explicit EventStream(std::shared_ptr<EventQueue> queue) : queue_(std::move(queue)) {}
  EventStream(EventStream&&) = default;
  EventStream& operator=(EventStream&&) = delete;
  ~EventStream() {
    if (queue_) queue_->abandon();
  }

  /// The next event, or nothing if none comes within `patience`.
  std::optional<Event> next(std::chrono::milliseconds patience) { return queue_->pop(patience); }
  /// Waits for the next event. Finished and Failed have none after them.
  Event next();

 private:
  std::shared_ptr<EventQueue> queue_;
};

}  // namespace varve
