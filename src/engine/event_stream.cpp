#include "engine/event_stream.h"

#include <utility>

namespace varve {

void EventQueue::push(Event event) {
  {
    const std::scoped_lock lock(mutex_);
    events_.push_back(std::move(event));
  }
  arrived_.notify_one();
}

std::optional<Event> EventQueue::pop(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  if (!arrived_.wait_for(lock, patience, [&] { return !events_.empty(); })) return std::nullopt;
  Event event = std::move(events_.front());
  events_.pop_front();
  return event;
}

Event EventStream::next() {
  while (true) {
    if (std::optional<Event> event = next(std::chrono::hours(1))) return *std::move(event);
  }
}

}  // namespace varve
