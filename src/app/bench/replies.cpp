#include "app/bench/replies.h"

#include <algorithm>

#include "base/error.h"
#include "ops/device.h"

namespace varve::bench {

ServedReply::ServedReply(Executor& executor, const std::vector<Tokens>& prompts, int max_tokens)
    : scheduler_(executor) {
  for (const Tokens& prompt : prompts) {
    scheduler_.add(Job({.prompt = prompt, .max_tokens = max_tokens, .sampling = {.temperature = 0}},
                       streams_.emplace_back().events));
  }
}

Written ServedReply::write_until(int tokens) {
  std::vector<Written> earlier;
  for (const Stream& stream : streams_) earlier.push_back(stream.written());
  while (std::ranges::any_of(streams_, [=](const Stream& stream) { return std::ssize(stream.tokens) < tokens; })) {
    scheduler_.step();
    for (Stream& stream : streams_) stream.take_events();
  }
  Written added;
  for (std::size_t i = 0; i < streams_.size(); ++i) {
    const Written before = earlier[i], after = streams_[i].written();
    added.tokens += after.tokens - before.tokens;
    added.drafts.rounds = std::max(added.drafts.rounds, after.drafts.rounds - before.drafts.rounds);
    added.drafts.drafted += after.drafts.drafted - before.drafts.drafted;
    added.drafts.accepted += after.drafts.accepted - before.drafts.accepted;
  }
  return added;
}

void ServedReply::Stream::take_events() {
  while (const std::optional<Event> event = events->pop({})) {
    if (const auto* failed = std::get_if<Failed>(&*event)) throw Error(failed->message);
    if (const auto* sampled = std::get_if<Sampled>(&*event)) {
      tokens.push_back(sampled->token);
      drafts = sampled->drafts;
    }
  }
}

WindowedReply::WindowedReply(Executor& executor, const Tokens& prompt, const Tokens& reply, int window)
    : executor_(executor),
      reader_(executor.open(nullptr)),
      text_(prompt),
      prompt_length_(static_cast<int>(prompt.size())),
      window_(window) {
  text_.insert(text_.end(), reply.begin(), reply.end());
}

Written WindowedReply::write_until(int tokens) {
  const int before = written();
  while (read_ < prompt_length_) {
    const int rows = std::min(prompt_length_ - read_, executor_.limits().chunk_after(read_));
    read(rows, read_ + rows == prompt_length_ ? 1 : 0);
  }
  int rounds = 0;
  for (; written() < tokens; ++rounds) run_round();
  const int guesses = rounds * (window_ - 1);
  return {written() - before, {rounds, guesses, guesses}};
}

void WindowedReply::read(int rows, int samples) {
  static constexpr SampleRow kGreedy[kNarrowRows];
  const Executor::Run run{reader_.get(), std::span(text_).subspan(read_, rows), std::span(kGreedy).first(samples)};
  executor_.forward({&run, 1});
  read_ += rows;
}

void WindowedReply::run_round() {
  const int guesses = window_ - 1;
  const Drafting drafting = executor_.limits().drafting;
  if (guesses > 0 && (drafting == Drafting::kLayer || drafting == Drafting::kBlock)) {
    int steps = 0;
    const Executor::DraftStart start{reader_.get(), std::span(text_).first(read_ + 1)};
    executor_.draft({&start, 1}, [&](std::span<TokenChoice> guess) {
      guess.front().token = text_[read_ + ++steps];
      return steps < guesses;
    });
  }
  read(window_, window_);
}

}  // namespace varve::bench
