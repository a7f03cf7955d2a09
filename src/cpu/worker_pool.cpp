#include "cpu/worker_pool.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "platform/topology.h"

namespace varve::cpu {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kSpinTime = std::chrono::milliseconds(20);  // longer than a pass on a card
constexpr int kSpinsPerYield = 2048;
constexpr int kApart = 128;                   // processors fetch cache lines in pairs
constexpr int kAnywhere = -1, kOffDuty = -2;  // in place of a worker's CPU

/// False if it gave up, after some tens of microseconds, and offered the core to other threads.
template <class Condition>
bool spin_until(Condition holds) {
  for (int i = 0; i < kSpinsPerYield; ++i) {
    if (holds()) return true;
    __builtin_ia32_pause();
  }
  std::this_thread::yield();
  return false;
}

/// A job's number of tasks and the next to be claimed, in one word, so that a claim is valid whichever job it meets.
struct Ticket {
  std::uint64_t word;

  static Ticket first_of(int tasks) { return {static_cast<std::uint64_t>(tasks) << 32}; }
  bool valid() const { return static_cast<std::uint32_t>(word) < word >> 32; }
  int task() const { return static_cast<int>(static_cast<std::uint32_t>(word)); }
};

std::vector<int> first_cpus(int threads) {
  std::vector<int> cpus;
  for (const Core& core : usable_cores()) cpus.push_back(core.cpu);
  if (threads > 0) cpus.resize(threads, kAnywhere);
  return cpus;
}

}  // namespace

class WorkerPool::Crew {
 public:
  /// Not in the constructor, so that the destructor stops the first workers if a later one cannot start.
  void hire(std::span<const int> cpus) {
    offers_ = std::vector<Offer>(cpus.size() - 1);
    move_to(cpus);
    for (int thread = 1; thread <= std::ssize(offers_); ++thread)
      workers_.emplace_back([this, thread] { work(thread); });
  }

  void move_to(std::span<const int> cpus) {
    for (std::size_t thread = 1; Offer& offer : offers_) {
      offer.cpu = thread < cpus.size() ? cpus[thread++] : kOffDuty;
      offer.cpu.notify_one();
    }
  }

  ~Crew() {
    stopping_ = true;
    for (Offer& offer : offers_) {
      offer.cpu = kAnywhere;
      offer.cpu.notify_one();
    }
    stay_awake();
    for (std::thread& worker : workers_) worker.join();
  }

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  /// False if another job is running.
  bool try_run(int tasks, const void* body, Call call) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    finished_.store(0, std::memory_order_relaxed);
    body_ = body;
    call_ = call;
    next_ticket_ = Ticket::first_of(tasks).word;
    stay_awake();

    take_tasks(0);
    while (!spin_until([&] { return finished_.load(std::memory_order_acquire) == tasks; })) {
    }

    const std::exception_ptr error = std::exchange(error_, nullptr);
    failed_.store(false, std::memory_order_relaxed);
    busy_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    return true;
  }

  /// False if another job is running.
  bool try_offer(const void* body, Call call) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    for (Offer& offer : offers_) offer.open(body, call);
    stay_awake();
    call(body, 0, 0);
    for (Offer& offer : offers_) offer.close();
    busy_.store(false, std::memory_order_release);
    return true;
  }

  // This counts the alert and then looks for sleepers; a worker declares that it sleeps and then looks for alerts.
  // One of the two must see the other.
  void stay_awake() {
    ++alerts_;
    if (!someone_sleeps_) return;
    const std::lock_guard lock(mutex_);
    someone_sleeps_ = false;
    alerted_.notify_all();
  }

 private:
  /// A job for one worker, in a cache line that only it and the caller touch.
  class alignas(kApart) Offer {
   public:
    void open(const void* body, Call call) {
      body_ = body;
      call_ = call;
      state_.store(State::kOpen, std::memory_order_release);
    }

    bool is_open() const { return state_.load(std::memory_order_relaxed) == State::kOpen; }

    /// False if there was none.
    bool accept(int thread) {
      if (!move_from_open(State::kAccepted)) return false;
      call_(body_, 0, thread);
      state_.store(State::kClosed, std::memory_order_release);
      return true;
    }

    /// Withdraws the offer, or waits for the worker that accepted it.
    void close() {
      if (move_from_open(State::kClosed)) return;
      while (!spin_until([&] { return state_.load(std::memory_order_acquire) == State::kClosed; })) {
      }
    }

    std::atomic<int> cpu = kAnywhere;  // where its worker belongs

   private:
    enum class State { kClosed, kOpen, kAccepted };

    bool move_from_open(State to) {
      State open = State::kOpen;
      return is_open() && state_.compare_exchange_strong(open, to, std::memory_order_acquire);
    }

    std::atomic<State> state_ = State::kClosed;
    const void* body_ = nullptr;
    Call call_ = nullptr;
  };

  void work(int thread) {
    Offer& offer = offers_[thread - 1];
    for (int cpu = kAnywhere; await_job(offer, cpu);) {
      if (const int wanted = offer.cpu; wanted == kOffDuty) {
        offer.cpu.wait(kOffDuty);
      } else if (wanted != cpu) {
        cpu = wanted;
        if (cpu != kAnywhere) pin_this_thread(cpu);
      } else if (!offer.accept(thread) && has_tasks()) {
        take_tasks(thread);
      }
    }
  }

  bool has_tasks() const { return Ticket{next_ticket_.load()}.valid(); }

  /// Or a move from `cpu`. False when the pool is ending.
  bool await_job(const Offer& offer, int cpu) {
    std::uint64_t alerts_seen = 0;
    Clock::time_point last_alert;
    while (!spin_until([&] { return offer.is_open() || has_tasks() || offer.cpu != cpu; })) {
      const std::uint64_t alerts = alerts_;
      if (stopping_) return false;
      if (std::exchange(alerts_seen, alerts) != alerts) {
        last_alert = Clock::now();
      } else if (Clock::now() - last_alert > kSpinTime) {
        sleep_until_alert(alerts_seen);
      }
    }
    return true;
  }

  void sleep_until_alert(std::uint64_t alerts_seen) {
    std::unique_lock lock(mutex_);
    alerted_.wait(lock, [&] {
      if (alerts_ != alerts_seen) return true;
      someone_sleeps_ = true;
      return alerts_ != alerts_seen;
    });
  }

  // The job cannot end, nor its fields change, while a thread has tasks that it has not reported.
  void take_tasks(int thread) {
    int taken = 0;
    for (Ticket ticket{}; (ticket = {next_ticket_.fetch_add(1, std::memory_order_acquire)}).valid(); ++taken) {
      if (failed_.load(std::memory_order_relaxed)) continue;
      try {
        call_(body_, ticket.task(), thread);
      } catch (...) {
        if (!failed_.exchange(true)) error_ = std::current_exception();
      }
    }
    if (taken > 0) finished_.fetch_add(taken, std::memory_order_release);
  }

  // All that a worker needs to start a task comes in one cache line.
  alignas(kApart) std::atomic<std::uint64_t> next_ticket_ = 0;
  const void* body_ = nullptr;
  Call call_ = nullptr;
  std::atomic<bool> failed_ = false;

  alignas(kApart) std::atomic<int> finished_ = 0;

  alignas(kApart) std::atomic<std::uint64_t> alerts_ = 0;
  std::atomic<bool> busy_ = false;
  std::atomic<bool> someone_sleeps_ = false;
  std::atomic<bool> stopping_ = false;
  std::exception_ptr error_;
  std::mutex mutex_;
  std::condition_variable alerted_;
  std::vector<Offer> offers_;
  std::vector<std::thread> workers_;
};

WorkerPool::WorkerPool(int threads) : WorkerPool(first_cpus(threads)) {}

WorkerPool::WorkerPool(std::span<const int> cpus) : cpus_(cpus.begin(), cpus.end()), crew_(std::make_unique<Crew>()) {
  crew_->hire(cpus);
}

WorkerPool::~WorkerPool() = default;

int WorkerPool::threads() const { return crew_->threads(); }

void WorkerPool::move_to(std::span<const int> cpus) { crew_->move_to(cpus); }

void WorkerPool::stay_awake() { crew_->stay_awake(); }

void WorkerPool::offer(const void* body, Call call) {
  if (!crew_->try_offer(body, call)) call(body, 0, 0);
}

void WorkerPool::run(int tasks, const void* body, Call call) {
  if (tasks > 1 && threads() > 1 && crew_->try_run(tasks, body, call)) return;
  for (int task = 0; task < tasks; ++task) call(body, task, 0);
}

}  // namespace varve::cpu
