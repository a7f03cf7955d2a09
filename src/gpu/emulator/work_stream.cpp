#include "gpu/emulator/work_stream.h"

#include <utility>

#include "base/error.h"

namespace varve::gpu::emulator {

WorkStream::WorkStream(const EmulatedCard& card)
    : thread_([this, card](const std::stop_token& stop) { work(card, stop); }) {}

void WorkStream::push(Task task) {
  {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    ++pushed_;
  }
  task_pushed_.notify_one();
}

WorkStream::Ticket WorkStream::pushed() {
  const std::lock_guard lock(mutex_);
  return pushed_;
}

bool WorkStream::reached(Ticket ticket) {
  std::this_thread::yield();  // the caller is probably polling, perhaps on the core that the stream needs
  const std::lock_guard lock(mutex_);
  throw_if_failed();
  return done_ >= ticket;
}

void WorkStream::await(Ticket ticket) {
  std::unique_lock lock(mutex_);
  task_done_.wait(lock, [&] { return done_ >= ticket; });
  throw_if_failed();
}

void WorkStream::drain() {
  std::unique_lock lock(mutex_);
  task_done_.wait(lock, [&, ticket = pushed_] { return done_ >= ticket; });
}

void WorkStream::work(const EmulatedCard& card, const std::stop_token& stop) {
  Multiprocessor processor(card, stop);
  std::unique_lock lock(mutex_);
  while (task_pushed_.wait(lock, stop, [&] { return !tasks_.empty(); })) {
    const Task task = std::move(tasks_.front());
    tasks_.pop_front();
    std::string failure = failure_;
    lock.unlock();
    try {
      if (failure.empty() && !stop.stop_requested()) task(processor);
    } catch (const Error& error) {
      failure = error.what();
    }
    lock.lock();
    failure_ = std::move(failure);
    ++done_;
    task_done_.notify_all();
  }
}

void WorkStream::throw_if_failed() const {
  if (!failure_.empty()) throw Error(failure_);
}

}  // namespace varve::gpu::emulator
