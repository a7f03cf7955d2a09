#include "server/engine_keeper.h"

#include <utility>

#include "base/log.h"
#include "server/http.h"

namespace varve {

EngineKeeper::Lease::Lease(EngineKeeper& keeper) : keeper_(keeper) {
  const Lock lock(keeper_.mutex_);
  failed_before_ = keeper_.failed_loads_;
  if (keeper_.paused_) {
    arrived_in_pause_ = keeper_.pauses_ended_;
    ++keeper_.held_back_;
    return;
  }
  ++keeper_.leases_;
  keeper_.wanted_ = !keeper_.engine_;
  keeper_.changed_.notify_all();
}

EngineKeeper::Lease::~Lease() {
  const Lock lock(keeper_.mutex_);
  --(held_back() ? keeper_.held_back_ : keeper_.leases_);
  keeper_.last_used_ = Clock::now();
  keeper_.changed_.notify_all();
}

Engine* EngineKeeper::Lease::engine_within(std::chrono::milliseconds patience) const {
  Lock lock(keeper_.mutex_);
  // Those who wait for a load share its failure, rather than each trying in turn.
  const auto settled = [&] {
    return keeper_.stopped_ || (!held_back() && (keeper_.engine_ || keeper_.failed_loads_ != failed_before_));
  };
  if (!keeper_.changed_.wait_for(lock, patience, settled)) return nullptr;
  if (keeper_.stopped_) throw shutting_down();
  if (!keeper_.engine_) throw HttpError(503, "the model could not be loaded: " + keeper_.failure_);
  return keeper_.engine_.get();
}

Engine& EngineKeeper::Lease::engine() const {
  while (true) {
    if (Engine* loaded = engine_within(std::chrono::minutes(1))) return *loaded;
  }
}

bool EngineKeeper::Lease::stopping() const { return keeper_.stopped(); }

EngineKeeper::Pause::Pause(EngineKeeper& keeper, const std::function<bool()>& wanted) : keeper_(keeper) {
  Lock lock(keeper_.mutex_);
  const auto comes = [&](const auto& condition) {
    while (!keeper_.stopped_ && !condition() && wanted()) keeper_.changed_.wait_for(lock, kConnectionCheckInterval);
    return !keeper_.stopped_ && condition();
  };
  if (comes([&] { return !keeper_.paused_; })) {
    keeper_.paused_ = true;
    if (comes([&] { return keeper_.unused(); })) {
      unloaded_ = keeper_.engine_ != nullptr;
      if (unloaded_) keeper_.free(lock);
      return;
    }
    keeper_.end_pause();
  }
  throw keeper_.stopped_ ? shutting_down() : client_left();
}

EngineKeeper::Pause::~Pause() {
  const Lock lock(keeper_.mutex_);
  keeper_.end_pause();
}

EngineKeeper::EngineKeeper(Engine::Loader load, std::optional<Limits> until_loaded)
    : load_(std::move(load)),
      engine_(until_loaded ? nullptr : make_engine()),
      limits_(until_loaded ? *until_loaded : engine_->limits()),
      tender_([this] { tend(); }) {}

std::shared_ptr<Engine> EngineKeeper::current() const {
  const Lock lock(mutex_);
  return engine_;
}

Limits EngineKeeper::limits() const {
  const Lock lock(mutex_);
  return limits_;
}

bool EngineKeeper::stopped() const {
  const Lock lock(mutex_);
  return stopped_;
}

bool EngineKeeper::unload(std::chrono::milliseconds patience) {
  Lock lock(mutex_);
  if (!changed_.wait_for(lock, patience, [&] { return stopped_ || unused(); })) return false;
  if (engine_ && !stopped_) free(lock);
  return true;
}

void EngineKeeper::unload_when_idle(std::chrono::milliseconds idle) {
  const Lock lock(mutex_);
  idle_ = idle;
  changed_.notify_all();
}

void EngineKeeper::on_breakdown(Engine::OnBreakdown tell) {
  const Lock lock(mutex_);
  on_breakdown_ = std::move(tell);
}

void EngineKeeper::stop() {
  Lock lock(mutex_);
  stopped_ = true;
  changed_.notify_all();
  changed_.wait(lock, [&] { return !changing_; });
  const std::shared_ptr<Engine> engine = engine_;  // which stays, since leases may still use it
  lock.unlock();
  if (engine) engine->stop();
}

std::shared_ptr<Engine> EngineKeeper::make_engine() {
  return std::make_shared<Engine>(load_, Engine::kMostWaiting, [this](const std::string& why) {
    Lock lock(mutex_);
    const Engine::OnBreakdown tell = on_breakdown_;
    lock.unlock();
    if (tell) tell(why);
  });
}

void EngineKeeper::tend() {
  for (Lock lock(mutex_); !stopped_;) {
    if (wanted_ && !changing_) {
      load(lock);
    } else if (!engine_ || leases_ > 0 || idle_.count() == 0) {
      changed_.wait(lock);
    } else if (const Clock::time_point due = last_used_ + idle_; Clock::now() < due) {
      changed_.wait_until(lock, due);
    } else {
      free(lock);
    }
  }
}

void EngineKeeper::load(Lock& lock) {
  changing_ = true;
  lock.unlock();
  log_info("loading the model");
  std::shared_ptr<Engine> engine;
  std::string failure;
  try {
    engine = make_engine();
  } catch (const std::exception& error) {
    failure = error.what();
    log_warning("the model could not be loaded: {}", failure);
  }

  lock.lock();
  engine_ = std::move(engine);
  if (engine_) {
    limits_ = engine_->limits();
  } else {
    failure_ = std::move(failure);
    ++failed_loads_;
  }
  last_used_ = Clock::now();
  wanted_ = changing_ = false;
  changed_.notify_all();
}

void EngineKeeper::end_pause() {
  paused_ = false;
  ++pauses_ended_;
  if (held_back_ > 0) wanted_ = !engine_;
  leases_ += std::exchange(held_back_, 0);
  changed_.notify_all();
}

void EngineKeeper::free(Lock& lock) {
  changing_ = true;
  const std::shared_ptr<Engine> engine = std::exchange(engine_, nullptr);
  lock.unlock();
  engine->stop();
  log_info("unloaded the model; the next request loads it again");
  lock.lock();
  changing_ = false;
  changed_.notify_all();
}

}  // namespace varve
