#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/error.h"
#include "engine/activity.h"
#include "engine/event_stream.h"
#include "engine/executor.h"
#include "engine/request.h"

namespace varve {

/// The prompt leaves no room for a reply. Clients recognise this message, and shorten the conversation.
class ContextOverflow : public RequestError {
 public:
  ContextOverflow(std::size_t prompt_tokens, int context);
};

/// Too many requests are waiting. The same one may succeed later.
class QueueFull : public Error {
 public:
  using Error::Error;
};

/// Runs a model on a thread of its own. Requests arrive as values and leave as event streams; it knows only tokens.
/// For a model file, `load` calls `load_executor` (engine/model_executor.h).
class Engine {
 public:
  static constexpr int kMostWaiting = 64;

  using Loader = std::function<std::unique_ptr<Executor>()>;

  /// Told why the engine cannot go on, as when a card has failed. It is called once, on the engine's thread, when all
  /// requests have been failed with that message, as later ones will be.
  using OnBreakdown = std::function<void(const std::string& why)>;

  /// Calls `load` on the engine's thread, which alone ever touches the devices. Waits for it, and throws what it
  /// throws. Beside the `Limits::parallel` requests that run, `most_waiting` may wait.
  explicit Engine(const Loader& load, int most_waiting = kMostWaiting, OnBreakdown on_breakdown = {});
  ~Engine();

  const Limits& limits() const;
  /// Of all requests together, as of a recent pass. Safe from any thread.
  ExpertStatistics expert_statistics() const;
  /// As of the last pass, with the requests submitted since. Safe from any thread, and never waits for a pass.
  Activity activity() const;
  /// Never waits for a pass either, so while requests run it is as of the pass after the call before this one.
  std::shared_ptr<const Inventory> inventory() const;

  /// Queues a request. Safe from any thread. Throws RequestError for a prompt that is empty, too long or holds an id
  /// outside the vocabulary, and QueueFull.
  EventStream submit(Request request);

  /// These two are safe from any thread, and return once they are done, between two passes.
  /// Writes the long conversations to disk, from where a prompt that continues one restores it.
  void save_conversations();
  /// Drops the checkpoints that are on the device and in RAM.
  void forget_conversations();

  /// Fails every unfinished and later request, once the pass in flight has ended; then saves long conversations and
  /// frees the model.
  void stop();

 private:
  class Worker;
  std::unique_ptr<Worker> worker_;
};

}  // namespace varve
