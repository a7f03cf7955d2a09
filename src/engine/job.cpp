#include "engine/job.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/portable.h"
#include "ops/device.h"

namespace varve {

Job::Job(Request request, std::shared_ptr<EventQueue> events)
    : tokens_(std::move(request.prompt)),
      prompt_length_(length()),
      max_tokens_(request.max_tokens),
      id_(request.id),
      landmarks_(std::move(request.landmarks)),
      end_tokens_(std::move(request.end_tokens)),
      top_logprobs_(request.top_logprobs),
      sampler_(request.sampling, tokens_, top_logprobs_.has_value()),
      rules_(std::move(request.rules)),
      events_(std::move(events)) {
  std::erase_if(landmarks_,
                [&](const Landmark& landmark) { return landmark.length <= 0 || landmark.length > length(); });
  std::ranges::stable_sort(landmarks_, {}, &Landmark::length);
}

void Job::start(std::unique_ptr<Executor::Reader> reader, const Reuse& reuse, const Limits& limits) {
  reader_ = std::move(reader);
  started_ = Clock::now();
  vocabulary_ = limits.vocabulary;
  read_ = cached_tokens_ = last_checkpoint_ = reuse.length;
  choose_cuts(reuse.shared, std::min(kTokensWorthAPass, ceil_div(limits.chunk_tokens, 4)));
  const auto landmark = std::ranges::find(landmarks_, read_, &Landmark::length);
  events_->push(Started{.cached_tokens = read_,
                        .time = started_,
                        .shared_tokens = reuse.shared,
                        .diverges = reuse.diverges,
                        .from_disk = reuse.from_disk,
                        .landmark = landmark != landmarks_.end() ? landmark->name : ""});
}

/// A wide pass takes the experts that the card lacks over the link, whatever its length, and a narrow one costs little.
/// So a landmark near the prompt's end is always cut. `parting` is where the prompt leaves the other texts.
void Job::choose_cuts(int parting, int least_saving) {
  const auto saving = [&](int point) {
    const auto later = std::ranges::upper_bound(cuts_, point);
    return point - (later == cuts_.begin() ? read_ : *std::prev(later));
  };
  for (const Landmark& landmark : landmarks_) {
    const bool cheap = prompt_length_ - landmark.length <= kNarrowRows;
    if (saving(landmark.length) >= (cheap ? 1 : least_saving)) cuts_.push_back(landmark.length);
  }
  if (saving(parting) >= least_saving) cuts_.insert(std::ranges::upper_bound(cuts_, parting), parting);
}

RequestActivity Job::activity() const {
  using enum RequestActivity::Stage;
  return {.id = id_,
          .stage = !reader_     ? kWaiting
                   : decoding() ? kWriting
                                : kReading,
          .submitted = submitted_,
          .started = started_,
          .first_token = first_token_,
          .prompt_tokens = prompt_length_,
          .cached_tokens = cached_tokens_,
          .read_tokens = std::min(read_, prompt_length_),
          .reply_tokens = length() - prompt_length_,
          .max_tokens = max_tokens_};
}

int Job::next_rows(int most_rows) const {
  const auto cut = std::ranges::upper_bound(cuts_, read_);
  const int ahead = (cut != cuts_.end() ? *cut : length()) - read_;
  return ceil_div(ahead, ceil_div(ahead, most_rows));
}

Executor::Run Job::next_run(int most_rows) {
  const int rows = next_rows(most_rows);
  Executor::Run run{reader_.get(), std::span(tokens_).subspan(read_, rows)};
  run.upcoming = std::span(tokens_).subspan(read_ + rows);
  if (read_ + rows == length()) run.samples = sample_rows({});
  return run;
}

Executor::Run Job::window(std::span<const TokenId> guesses) {
  window_.assign(1, tokens_.back());
  window_.insert(window_.end(), guesses.begin(), guesses.end());
  return {reader_.get(), window_, sample_rows(guesses)};
}

std::span<const SampleRow> Job::sample_rows(std::span<const TokenId> guesses) {
  const std::span<SampleRow> rows = sampler_.rows(guesses);
  try {
    rules_.mask(rows, guesses, vocabulary_);
  } catch (const std::exception& error) {
    fail(error.what());
  }
  return rows;
}

void Job::begin_round(int guesses) {
  ++drafts_.rounds;
  drafts_.drafted += guesses;
}

bool Job::take(const TokenChoice& choice, std::optional<TokenId> guess) {
  if (failed_) return false;
  try {
    if (choice.token == TokenChoice::kNone) {
      throw Error(rules_.empty() ? "the model's logits are not finite; check the file with `varve verify`"
                                 : "no token fits the required format, or the model's logits are not finite");
    }
    rules_.push(choice.token);
  } catch (const std::exception& error) {
    fail(error.what());
    return false;
  }
  Sampled sampled{.token = choice.token};
  if (top_logprobs_) {
    sampled.logprob = choice.logprob;
    sampled.likeliest.assign(choice.likeliest, choice.likeliest + std::min(choice.likeliest_count, *top_logprobs_));
  }
  const bool guessed = guess == sampled.token;
  if (guessed) ++drafts_.accepted;
  sampled.drafts = drafts_;
  sampled.time = Clock::now();
  if (length() == prompt_length_) first_token_ = sampled.time;
  tokens_.push_back(sampled.token);
  sampler_.push(sampled.token);
  events_->push(std::move(sampled));

  if (std::ranges::count(end_tokens_, tokens_.back()) > 0) {
    end(Finished{Finished::Reason::kEndToken});
  } else if (tokens_left() == 0) {
    end(Finished{Finished::Reason::kLength});
  }
  return guessed && !over();
}

bool Job::claim_checkpoint() {
  const int interval = std::max(kCheckpointInterval, (prompt_length_ - read_) / 4);
  const bool due = std::ranges::binary_search(cuts_, read_) || (!decoding() && read_ - last_checkpoint_ >= interval);
  if (due) last_checkpoint_ = read_;
  return due;
}

void Job::fail(const std::string& message) {
  end(Failed{message});
  failed_ = true;
}

void Job::end(Event last) {
  if (!std::exchange(ended_, true)) events_->push(std::move(last));
}

}  // namespace varve
