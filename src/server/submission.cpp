#include "server/submission.h"

#include <utility>
#include <variant>

#include "server/http.h"

namespace varve {
namespace {

double seconds_between(Clock::time_point from, Clock::time_point to) {
  return std::chrono::duration<double>(to - from).count();
}

}  // namespace

Submission::Submission(EngineKeeper& keeper, Request request, LikelyCause likely_cause, Recorder recorder)
    : likely_cause_(std::move(likely_cause)),
      recorder_(std::move(recorder)),
      conversation_(request.prompt),
      landmarks_(request.landmarks),
      request_(std::move(request)),
      record_{.work = {.prompt_tokens = std::ssize(conversation_)}} {
  // The engine would say so too, but only after a load, when a stream has begun and the status can no longer tell.
  const int context = keeper.limits().context;
  if (std::ssize(conversation_) >= context) throw ContextOverflow(conversation_.size(), context);
  lease_ = std::make_unique<EngineKeeper::Lease>(keeper);
  hand_over({});
}

Submission::~Submission() { close("cancelled", "the client left"); }

std::optional<Event> Submission::next(std::chrono::milliseconds patience) {
  require(lease_ != nullptr, "a request has no events after its end");
  if (!events_) {
    try {
      hand_over(patience);
    } catch (const Error& error) {
      close("error", message("failed: {}", error.what()));
      throw;
    }
    return std::nullopt;
  }
  std::optional<Event> event = events_->next(patience);
  if (!event) return event;
  if (const auto* started = std::get_if<Started>(&*event)) note(*started);
  if (const auto* sampled = std::get_if<Sampled>(&*event)) note(*sampled);
  if (const auto* failed = std::get_if<Failed>(&*event)) give_up(*failed);
  return event;
}

void Submission::end(Ending ending) {
  switch (ending) {
    case Ending::kEndToken:
      return close("stop", "ended");
    case Ending::kStopString:
      return close("stop", "met a stop string");
    case Ending::kToolCalls:
      return close("tool_calls", "called tools");
    case Ending::kLength:
      return close("length", "reached its limit");
    case Ending::kLoop:
      return close("length", "was stuck in a loop");
  }
}

void Submission::hand_over(std::chrono::milliseconds patience) {
  engine_ = lease_->engine_within(patience);
  if (engine_ != nullptr) events_.emplace(engine_->submit(std::move(request_)));
}

void Submission::note(const Started& started) {
  started_ = started.time;
  experts_before_ = engine_->expert_statistics();
  record_.work.reused_tokens = started.cached_tokens;
  record_.from_disk = started.from_disk;
  record_.miss = cause_of_miss(started, landmarks_, likely_cause_);
}

void Submission::note(const Sampled& sampled) {
  RequestWork& work = record_.work;
  if (work.reply_tokens == 0) {
    first_token_ = sampled.time;
    work.read_tokens = work.prompt_tokens - work.reused_tokens;
    work.prompt_seconds = seconds_between(started_, first_token_);
  }
  work.decoded_tokens = work.reply_tokens++;
  work.reply_seconds = seconds_between(first_token_, sampled.time);
  work.rounds = sampled.drafts.rounds;
  work.drafted = sampled.drafts.drafted;
  work.accepted = sampled.drafts.accepted;
  conversation_.push_back(sampled.token);
}

void Submission::give_up(const Failed& failed) {
  const int status = lease_->stopping() ? 503 : 500;
  close("error", "failed: " + failed.message);
  throw HttpError(status, failed.message);
}

void Submission::close(std::string finish, std::string ending) {
  if (!lease_) return;
  events_.reset();
  if (experts_before_) {
    const ExpertStatistics experts = engine_->expert_statistics();
    record_.expert_uses = experts.uses - experts_before_->uses;
    record_.distinct_experts = experts.distinct - experts_before_->distinct;
    record_.miss_seconds = experts.compute_seconds - experts_before_->compute_seconds;
    record_.disk_seconds = experts.disk.wait_seconds - experts_before_->disk.wait_seconds;
  }
  record_.finish = std::move(finish);
  record_.ending = std::move(ending);
  record_.seconds = seconds_between(accepted_, Clock::now());
  record_.queue_seconds = experts_before_ ? seconds_between(accepted_, started_) : record_.seconds;
  recorder_(record_, std::move(conversation_));
  lease_.reset();
}

}  // namespace varve
