#include "server/generation.h"

#include <chrono>
#include <utility>

#include "server/http.h"

namespace varve {
namespace {

constexpr std::chrono::seconds kLongestSilence(10);

}  // namespace

void ReplyPiece::append(const ReplyPiece& next) {
  text.add(next.text);
  tokens.insert(tokens.end(), next.tokens.begin(), next.tokens.end());
}

Generation::Generation(ServedModel& model, GenerationRequest request)
    : model_(model),
      prompt_(std::move(request.prompt)),
      wants_logprobs_(request.request.top_logprobs.has_value()),
      decoder_(model.tokenizer(), std::move(request.decoding)),
      submission_(model.submit(std::move(request.request),
                               [this](int position) { return prompt_.outline.likely_cause(position); })) {}

Outcome Generation::deliver(const Client& client) {
  Clock::time_point checked = Clock::now();
  Clock::time_point spoke = checked;
  while (true) {
    ReplyPiece piece;
    std::optional<Event> event = submission_.next(kConnectionCheckInterval);
    if (const auto reason = event ? absorb(*std::move(event), piece) : std::nullopt) {
      const Outcome outcome = finish(*reason, piece);
      if (!piece.empty()) client.receive(piece);
      return outcome;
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

std::optional<Finished::Reason> Generation::absorb(Event event, ReplyPiece& piece) {
  if (const auto* finished = std::get_if<Finished>(&event)) return finished->reason;
  auto* sampled = std::get_if<Sampled>(&event);
  if (sampled == nullptr) return std::nullopt;

  written_.push_back(sampled->token);
  piece.text = decoder_.push(sampled->token);
  reply_.add(piece.text);
  if (wants_logprobs_) piece.tokens.push_back(std::move(*sampled));
  return decoder_.over() ? std::optional(Finished::Reason::kLength) : std::nullopt;
}

Outcome Generation::finish(Finished::Reason reason, ReplyPiece& last) {
  const bool by_the_model = reason == Finished::Reason::kEndToken;
  const Reply held = decoder_.finish(by_the_model ? TextEnd::kByTheModel : TextEnd::kCutShort);
  last.text.add(held);
  reply_.add(held);
  if (by_the_model && !decoder_.over()) {
    model_.prompter().remember(prompt_, reply_.as_message(), std::span(written_).first(written_.size() - 1));
  }
  submission_.end(ending(reason));
  return {ending(reason), decoder_.stopped_by(), submission_.work(), decoder_.reasoning_tokens()};
}

Ending Generation::ending(Finished::Reason reason) const {
  if (decoder_.stopped_by()) return Ending::kStopString;
  if (decoder_.over()) return Ending::kToolCalls;
  if (reason == Finished::Reason::kLoop) return Ending::kLoop;
  if (reason == Finished::Reason::kLength || decoder_.left_a_call_open()) return Ending::kLength;
  return decoder_.called() ? Ending::kToolCalls : Ending::kEndToken;
}

}  // namespace varve
