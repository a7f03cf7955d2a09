#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/event_stream.h"
#include "server/cache_miss.h"
#include "server/engine_keeper.h"
#include "server/journal.h"

namespace varve {

/// Why a reply that was delivered in full ended.
enum class Ending { kEndToken, kStopString, kToolCalls, kLength, kLoop };

/// A request from its acceptance to its record in the journal. Destroying it before its end cancels it.
class Submission {
 public:
  /// Called once, with the prompt and as much of the reply as was taken.
  using Recorder = std::function<void(RequestRecord record, Tokens conversation)>;

  /// Throws RequestError or QueueFull. An unloaded model is loaded in the background.
  Submission(EngineKeeper& keeper, Request request, LikelyCause likely_cause, Recorder recorder);
  Submission(Submission&&) = default;
  ~Submission();

  /// The next event, or nothing if none comes within `patience`. After a load it throws what the constructor would
  /// have. It throws HttpError in place of Failed, and if the load failed. Not after the end, which a throw is too.
  std::optional<Event> next(std::chrono::milliseconds patience);
  /// Frees the request's place in the engine, and records it.
  void end(Ending ending);

  /// So far.
  const RequestWork& work() const { return record_.work; }

 private:
  void hand_over(std::chrono::milliseconds patience);
  void note(const Started& started);
  void note(const Sampled& sampled);
  [[noreturn]] void give_up(const Failed& failed);
  void close(std::string finish, std::string ending);

  std::unique_ptr<EngineKeeper::Lease> lease_;  // null after the end
  LikelyCause likely_cause_;
  Recorder recorder_;
  Tokens conversation_;
  std::vector<Landmark> landmarks_;
  Request request_;  // until the engine has it
  Engine* engine_ = nullptr;
  std::optional<EventStream> events_;

  RequestRecord record_;
  std::optional<ExpertStatistics> experts_before_;
  Clock::time_point accepted_ = Clock::now(), started_, first_token_;
};

}  // namespace varve
