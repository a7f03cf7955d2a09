#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "engine/engine.h"

namespace varve {

/// Keeps an engine that can be unloaded, to give the card to something else, and loads it again when it is needed. Safe
/// from any thread.
class EngineKeeper {
 public:
  /// Asks for the engine, and keeps it from being unloaded.
  class Lease {
   public:
    explicit Lease(EngineKeeper& keeper);
    ~Lease();
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    /// Null if it is still loading after `patience`. Both throw HttpError if it cannot be loaded.
    Engine* engine_within(std::chrono::milliseconds patience) const;
    Engine& engine() const;
    bool stopping() const;

   private:
    bool held_back() const { return arrived_in_pause_ == keeper_.pauses_ended_; }

    EngineKeeper& keeper_;
    int failed_before_ = 0;
    std::optional<int> arrived_in_pause_;
  };

  /// Unloads the engine once its leases have ended, and keeps it so. Later leases wait, and come before the next pause.
  class Pause {
   public:
    /// Throws HttpError if the keeper stops first, or `wanted` turns false. That may not call the keeper.
    Pause(EngineKeeper& keeper, const std::function<bool()>& wanted);
    ~Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;

    /// Whether there was an engine to unload.
    bool unloaded() const { return unloaded_; }

   private:
    EngineKeeper& keeper_;
    bool unloaded_ = false;
  };

  /// Loads at once, and throws what `load` throws. It is kept for the loads to come. With `until_loaded`, which stands
  /// in for the limits, it starts unloaded instead.
  explicit EngineKeeper(Engine::Loader load, std::optional<Limits> until_loaded = {});
  ~EngineKeeper() { stop(); }

  /// For a look that does not count as use. Null unless it is loaded.
  std::shared_ptr<Engine> current() const;
  /// As of the last load.
  Limits limits() const;
  bool stopped() const;

  /// Saves long conversations and frees the model. False if it is still in use after `patience`.
  bool unload(std::chrono::milliseconds patience);
  /// From now on, unloads whenever it has not been used for so long. 0 is never.
  void unload_when_idle(std::chrono::milliseconds idle);
  /// Given to this engine and to every later one.
  void on_breakdown(Engine::OnBreakdown tell);
  /// Fails the requests under way and all later leases, and frees the model.
  void stop();

 private:
  using Lock = std::unique_lock<std::mutex>;

  std::shared_ptr<Engine> make_engine();
  void tend();
  void load(Lock& lock);
  void free(Lock& lock);
  void end_pause();
  bool unused() const { return leases_ == 0 && !wanted_ && !changing_; }

  Engine::Loader load_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Engine::OnBreakdown on_breakdown_;
  std::shared_ptr<Engine> engine_;
  Limits limits_;
  bool wanted_ = false;    // a lease waits for a load
  bool changing_ = false;  // a thread is loading or freeing it, without the lock
  bool stopped_ = false;
  bool paused_ = false;
  int pauses_ended_ = 0;
  int leases_ = 0;
  int held_back_ = 0;  // more leases, which wait for the pause to end
  int failed_loads_ = 0;
  std::string failure_;  // of the last of those
  std::chrono::milliseconds idle_{0};
  Clock::time_point last_used_ = Clock::now();
  std::jthread tender_;
};

}  // namespace varve
