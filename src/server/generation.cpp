#include "server/generation.h"

#include <chrono>
#include <utility>

namespace varve {
namespace {

constexpr std::chrono::milliseconds kConnectionCheckInterval(100);
constexpr std::chrono::seconds kLongestSilence(10);

double seconds_between(Clock::time_point from, Clock::time_point to) {
  return std::chrono::duration<double>(to - from).count();
}

double rate(int tokens, double seconds) { return seconds > 0 ? tokens / seconds : 0; }

Ending ending_of(Outcome::Reason reason) {
  if (reason == Outcome::Reason::kEndToken) return Ending::kEndToken;
  return reason == Outcome::Reason::kStopString ? Ending::kStopString : Ending::kLength;
}

}  // namespace

void ReplyPiece::append(const ReplyPiece& next) {
  text.reasoning += next.text.reasoning;
  text.content += next.text.content;
  tokens.insert(tokens.end(), next.tokens.begin(), next.tokens.end());
}

double Outcome::prompt_rate() const { return rate(prompt_tokens - cached_tokens, prompt_seconds); }

double Outcome::reply_rate() const { return rate(reply_tokens - 1, reply_seconds); }

Generation::Generation(ServedModel& model, GenerationRequest request)
    : outcome_{.prompt_tokens = static_cast<int>(request.request.prompt.size())},
      wants_logprobs_(request.request.top_logprobs.has_value()),
      decoder_(model.tokenizer(), request.reply_start, request.stop_strings),
      submission_(model.submit(std::move(request.request))) {}

Outcome Generation::deliver(const Client& client) {
  Clock::time_point checked = Clock::now();
  Clock::time_point spoke = checked;
  while (true) {
    ReplyPiece piece;
    std::optional<Event> event = submission_.next(kConnectionCheckInterval);
    if (const auto reason = event ? absorb(*std::move(event), piece) : std::nullopt) {
      piece.append({.text = decoder_.finish()});
      outcome_.reason = decoder_.stopped_by() ? Outcome::Reason::kStopString : *reason;
      outcome_.reasoning_tokens = decoder_.reasoning_tokens();
      submission_.end(ending_of(outcome_.reason));
      if (!piece.empty()) client.receive(piece);
      return outcome_;
    }

    const Clock::time_point now = Clock::now();
    if (!piece.empty() || now - spoke >= kLongestSilence) {
      client.receive(piece);
      spoke = now;
    }
    if (now - checked >= kConnectionCheckInterval) {
      checked = now;
      if (!client.connected()) throw Error("the client left");
    }
  }
}

std::optional<Outcome::Reason> Generation::absorb(Event event, ReplyPiece& piece) {
  if (const auto* failed = std::get_if<Failed>(&event)) throw Error(failed->message);
  if (const auto* finished = std::get_if<Finished>(&event)) {
    return finished->reason == Finished::Reason::kEndToken ? Outcome::Reason::kEndToken : Outcome::Reason::kLength;
  }
  if (const auto* started = std::get_if<Started>(&event)) {
    outcome_.cached_tokens = started->cached_tokens;
    started_ = started->time;
    return std::nullopt;
  }

  auto& sampled = std::get<Sampled>(event);
  if (outcome_.reply_tokens++ == 0) first_token_ = sampled.time;
  outcome_.prompt_seconds = seconds_between(started_, first_token_);
  outcome_.reply_seconds = seconds_between(first_token_, sampled.time);
  outcome_.drafts = sampled.drafts;
  piece.text = decoder_.push(sampled.token);
  if (wants_logprobs_) piece.tokens.push_back(std::move(sampled));
  if (decoder_.stopped_by()) return Outcome::Reason::kStopString;
  return std::nullopt;
}

}  // namespace varve
