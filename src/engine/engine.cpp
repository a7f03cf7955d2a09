#include "engine/engine.h"

#include <algorithm>
#include <condition_variable>
#include <future>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "base/log.h"
#include "engine/inventory.h"
#include "engine/scheduler.h"

namespace varve {
namespace {

constexpr const char* kStopped = "the server is shutting down";
constexpr std::chrono::seconds kQuietBeforeRest(2);
/// Long enough that an agent's turns do not each write a state.
constexpr std::chrono::seconds kQuietBeforeSaving(60);
/// Less than a container is usually given to stop.
constexpr std::chrono::seconds kSavingAtShutdown(8);

void check(const Request& request, const Limits& limits) {
  require(request.max_tokens > 0, "a request asks for at least one token");
  require(request.top_logprobs.value_or(0) <= kMaxLikeliest, "a request asks for no more logprobs than a device ranks");
  if (request.prompt.empty()) throw RequestError("prompt", "prompt is empty; it needs at least one token");
  if (std::ssize(request.prompt) >= limits.context) throw ContextOverflow(request.prompt.size(), limits.context);

  const auto check_token = [&](const char* field, TokenId token) {
    if (token >= 0 && token < limits.vocabulary) return;
    throw RequestError(field,
                       message("{} holds token {}, but ids run from 0 to {}", field, token, limits.vocabulary - 1));
  };
  for (const TokenId token : request.prompt) check_token("prompt", token);
  for (const TokenBias& bias : request.sampling.logit_bias) check_token("logit_bias", bias.token);
}

std::shared_ptr<const Inventory> inventory_of(Scheduler& scheduler, const Executor& executor) {
  auto inventory = std::make_shared<Inventory>(Inventory{.conversations = scheduler.cache().conversations()});
  executor.describe(*inventory);
  return inventory;
}

}  // namespace

// A prompt that exactly fills the context leaves no room either, and the inequality must still be true.
ContextOverflow::ContextOverflow(std::size_t prompt_tokens, int context)
    : RequestError(
          "prompt",
          message("prompt is too long: {} tokens > {} maximum. This model's maximum context length is {} tokens.",
                  prompt_tokens, std::cmp_equal(prompt_tokens, context) ? context - 1 : context, context)) {}

class Engine::Worker {
 public:
  Worker(const Loader& load, int most_waiting, OnBreakdown on_breakdown)
      : most_waiting_(most_waiting), on_breakdown_(std::move(on_breakdown)) {
    std::promise<Limits> loaded;
    std::future<Limits> outcome = loaded.get_future();
    thread_ = std::jthread([this, &load, promise = std::move(loaded)]() mutable { run(load, promise); });
    limits_ = outcome.get();
  }

  const Limits& limits() const { return limits_; }

  ExpertStatistics expert_statistics() {
    const std::scoped_lock lock(mutex_);
    return expert_statistics_;
  }

  void add(Job job) {
    const std::scoped_lock lock(mutex_);
    if (breakdown_) return job.fail(*breakdown_);
    if (stopping_) return job.fail(kStopped);
    const auto requests = std::ssize(activity_.running) + std::ssize(activity_.waiting);
    if (requests - limits_.parallel >= most_waiting_) {
      throw QueueFull(message("the server is busy with {} requests; try again shortly", requests));
    }
    activity_.waiting.push_back(job.activity());
    arrivals_.push_back(std::move(job));
    wake_.notify_one();
  }

  Activity activity() {
    const std::scoped_lock lock(mutex_);
    return activity_;
  }

  std::shared_ptr<const Inventory> inventory() {
    const std::scoped_lock lock(mutex_);
    inventory_wanted_ = true;
    return inventory_;
  }

  /// Waits for the engine's thread to do `work`, unless it is stopping or has broken down.
  void between_passes(std::function<void(Scheduler&)> work) {
    std::future<void> done;
    {
      const std::scoped_lock lock(mutex_);
      if (stopping_ || breakdown_) return;
      done = errands_.emplace_back(std::move(work)).get_future();
    }
    wake_.notify_one();
    done.get();
  }

  void stop() {
    {
      const std::scoped_lock lock(mutex_);
      if (std::exchange(stopping_, true)) return;
    }
    wake_.notify_one();
    thread_.join();
  }

 private:
  using Errand = std::packaged_task<void(Scheduler&)>;

  void run(const Loader& load, std::promise<Limits>& loaded) {
    std::unique_ptr<Executor> executor;
    try {
      executor = load();
    } catch (...) {
      return loaded.set_exception(std::current_exception());
    }
    Scheduler scheduler(*executor);
    inventory_ = inventory_of(scheduler, *executor);
    loaded.set_value(executor->limits());

    try {
      while (collect(scheduler, *executor)) scheduler.step();
    } catch (const std::exception& error) {
      return break_down(scheduler, error.what());
    }
    scheduler.fail_all(kStopped);
    scheduler.cache().save([deadline = Clock::now() + kSavingAtShutdown] { return Clock::now() > deadline; });
  }

  void break_down(Scheduler& scheduler, const std::string& why) {
    log_warning("the model cannot go on: {}", why);
    std::unique_lock lock(mutex_);
    breakdown_ = why;
    take_arrivals(scheduler);
    activity_ = {};
    std::vector<Errand> errands = std::exchange(errands_, {});
    lock.unlock();
    scheduler.fail_all(why);
    for (Errand& errand : errands) errand(scheduler);  // their callers wait
    if (on_breakdown_) on_breakdown_(why);
  }

  /// Hands new jobs to the scheduler, sleeping while there is nothing to do. False when it is time to stop.
  bool collect(Scheduler& scheduler, Executor& executor) {
    std::unique_lock lock(mutex_);
    // Taking it before sleeping means that a monitor never wakes this thread, which would put off resting and saving.
    if (std::exchange(inventory_wanted_, false) || (scheduler.idle() && arrivals_.empty())) {
      inventory_ = inventory_of(scheduler, executor);
    }
    expert_statistics_ = executor.expert_statistics();
    take_arrivals(scheduler);
    const auto needed = [&] { return stopping_ || !arrivals_.empty() || !errands_.empty() || !scheduler.idle(); };
    if (!wake_.wait_for(lock, kQuietBeforeRest, needed)) {
      lock.unlock();
      executor.rest();
      lock.lock();
      if (!wake_.wait_for(lock, kQuietBeforeSaving, needed)) {
        lock.unlock();
        scheduler.cache().save([&] {
          const std::scoped_lock briefly(mutex_);
          return needed();
        });
        lock.lock();
      }
      wake_.wait(lock, needed);
    }
    take_arrivals(scheduler);
    std::vector<Errand> errands = std::exchange(errands_, {});
    const bool goes_on = !stopping_;
    lock.unlock();
    if (!errands.empty()) scheduler.retire();  // a reply that its client has seen end is a conversation by now
    for (Errand& errand : errands) errand(scheduler);
    return goes_on;
  }

  void take_arrivals(Scheduler& scheduler) {
    for (Job& job : arrivals_) scheduler.add(std::move(job));
    arrivals_.clear();
    scheduler.describe(activity_);
  }

  int most_waiting_;
  OnBreakdown on_breakdown_;
  Limits limits_{};
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Job> arrivals_;
  std::vector<Errand> errands_;
  Activity activity_;
  ExpertStatistics expert_statistics_;
  std::shared_ptr<const Inventory> inventory_;
  bool inventory_wanted_ = false;
  bool stopping_ = false;
  std::optional<std::string> breakdown_;
  std::jthread thread_;
};

Engine::Engine(const Loader& load, int most_waiting, OnBreakdown on_breakdown)
    : worker_(std::make_unique<Worker>(load, most_waiting, std::move(on_breakdown))) {}

Engine::~Engine() { stop(); }

const Limits& Engine::limits() const { return worker_->limits(); }

ExpertStatistics Engine::expert_statistics() const { return worker_->expert_statistics(); }

Activity Engine::activity() const { return worker_->activity(); }

std::shared_ptr<const Inventory> Engine::inventory() const { return worker_->inventory(); }

EventStream Engine::submit(Request request) {
  check(request, limits());
  request.max_tokens = std::min(request.max_tokens, limits().context - static_cast<int>(request.prompt.size()));
  auto events = std::make_shared<EventQueue>();
  worker_->add(Job(std::move(request), events));
  return EventStream(std::move(events));
}

void Engine::save_conversations() {
  worker_->between_passes([](Scheduler& scheduler) { scheduler.cache().save([] { return false; }); });
}

void Engine::forget_conversations() {
  worker_->between_passes([](Scheduler& scheduler) { scheduler.cache().clear(); });
}

void Engine::stop() { worker_->stop(); }

}  // namespace varve
