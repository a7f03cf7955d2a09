#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <type_traits>
#include <vector>

namespace varve::cpu {

/// Threads that share out short jobs with about a microsecond of delay. Each worker is pinned to a physical core of its
/// own, and the first core is left to the caller. Workers spin for 20 ms after a job, then sleep.
class WorkerPool {
 public:
  /// `threads` includes the caller; 0 means one for each core that the process may use.
  explicit WorkerPool(int threads = 0);
  /// A thread for each of these logical CPUs, of which the first is left to the caller. One of -1 runs anywhere.
  explicit WorkerPool(std::span<const int> cpus);
  ~WorkerPool();
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;

  int threads() const;
  /// As it was made.
  const std::vector<int>& cpus() const { return cpus_; }
  /// Moves the workers to `cpus`, of which the first is again the caller's. Those left without one take no more jobs,
  /// until a later call has one for them. `threads()` stays as it is.
  void move_to(std::span<const int> cpus);

  /// Calls `body(task)` or `body(task, thread)` for each task in [0, tasks), and returns when all have finished.
  /// Tasks are claimed in order, one at a time, so a worker that is asleep or preempted delays only what it has begun.
  /// `thread` is below `threads()`, and no two tasks of one call use it at once.
  ///
  /// If a task throws, those not begun are skipped and the first exception is rethrown. While the pool is busy, a
  /// second call, from a task or from another thread, runs on its caller alone. Nothing is allocated.
  template <class Body>
  void for_each(int tasks, const Body& body) {
    run(tasks, &body, [](const void* erased, int task, [[maybe_unused]] int thread) {
      const Body& call = *static_cast<const Body*>(erased);
      if constexpr (std::is_invocable_v<const Body&, int, int>) {
        call(task, thread);
      } else {
        call(task);
      }
    });
  }

  /// Calls `body(0)` on the caller, and `body(thread)` on each worker that is ready before that call returns. So the
  /// calls must share out the work among themselves, as with `Shares`. This starts and ends sooner than `for_each`,
  /// because threads do not queue for one counter. `body` must not throw.
  template <class Body>
  void on_free_threads(const Body& body) {
    offer(&body,
          [](const void* erased, int /*task*/, int thread) noexcept { (*static_cast<const Body*>(erased))(thread); });
  }

  /// Says that an urgent job may come soon: workers wake, and spin as they do after a job.
  void stay_awake();

  /// For callers on several threads that would rather wait for the workers than do without them.
  [[nodiscard]] std::unique_lock<std::mutex> take_turn() { return std::unique_lock(turns_); }

 private:
  using Call = void (*)(const void* body, int task, int thread);
  class Crew;

  void run(int tasks, const void* body, Call call);
  void offer(const void* body, Call call);

  std::vector<int> cpus_;
  std::unique_ptr<Crew> crew_;
  std::mutex turns_;
};

}  // namespace varve::cpu
