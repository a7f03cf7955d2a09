#include "engine/job.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/portable.h"
#include "engine/checkpoint_points.h"
#include "engine/prompt_image.h"
#include "ops/device.h"

namespace varve {

Job::Job(Request request, std::shared_ptr<EventQueue> events)
    : tokens_(std::move(request.prompt)),
      images_(std::move(request.images)),
      keyed_(with_image_keys(tokens_, images_)),
      prompt_length_(length()),
      reading_end_(prompt_length_),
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

void Job::start(std::unique_ptr<Executor::Reader> reader, const Reuse& reuse, int vocabulary) {
  reader_ = std::move(reader);
  vocabulary_ = vocabulary;
  read_ = turn_start_ = reuse.length;
  reading_end_ = length();
  points_ = checkpoint_points(length(), reuse, landmarks_);
  if (has_started()) return;

  started_ = Clock::now();
  cached_tokens_ = read_;
  const auto landmark = std::ranges::find(landmarks_, read_, &Landmark::length);
  events_->push(Started{.cached_tokens = read_,
                        .time = started_,
                        .shared_tokens = reuse.shared,
                        .diverges = reuse.diverges,
                        .from_disk = reuse.from_disk,
                        .landmark = landmark != landmarks_.end() ? landmark->name : ""});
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
  const int unread = unread_tokens();
  const int even = ceil_div(unread, ceil_div(unread, most_rows));
  if (even > kNarrowRows) return even;
  const auto point = points_.upper_bound(read_);
  return std::min({kNarrowRows, most_rows, (point != points_.end() ? *point : length()) - read_});
}

Executor::Run Job::next_run(int most_rows) {
  const int rows = next_rows(most_rows);
  marks_.clear();
  for (const int point : points_) {
    if (point > read_ && point < read_ + rows) marks_.push_back(point - read_);
  }
  return {.reader = reader_.get(),
          .tokens = std::span(tokens_).subspan(read_, rows),
          .samples = read_ + rows == length() ? sample_rows({}) : std::span<const SampleRow>(),
          .upcoming = std::span(tokens_).subspan(read_ + rows),
          .marks = marks_,
          .images = images_};
}

bool Job::reads_for(const Job& other) {
  constexpr int kTokensWorthWaitingFor = 1000;
  if (decoding() || short_of_memory_ || over()) return false;
  const std::span<const TokenId> reusable = other.text().first(other.length() - 1);
  const int shared = static_cast<int>(std::ranges::mismatch(keyed_, reusable).in1 - keyed_.begin());
  if (shared - read_ >= kTokensWorthWaitingFor) points_.insert(shared);
  return shared > read_ && points_.contains(shared);
}

bool Job::forgo_marks() {
  short_of_memory_ = true;
  const std::vector<int> marks = std::exchange(marks_, {});
  return !decoding() &&
         std::erase_if(points_, [&](int point) { return std::ranges::binary_search(marks, point - read_); }) > 0;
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
  keyed_.push_back(sampled.token);
  sampler_.push(sampled.token);
  events_->push(std::move(sampled));

  if (std::ranges::count(end_tokens_, tokens_.back()) > 0) {
    end(Finished{Finished::Reason::kEndToken});
  } else if (tokens_left() == 0) {
    end(Finished{Finished::Reason::kLength});
  } else if (!end_tokens_.empty() && loops_.ends_in_loop(text().subspan(prompt_length_))) {
    end(Finished{Finished::Reason::kLoop});
  }
  return guessed && !over();
}

bool Job::wants_checkpoint() const { return points_.contains(read_); }

void Job::fail(const std::string& message) {
  end(Failed{message});
  failed_ = true;
}

void Job::end(Event last) {
  if (!std::exchange(ended_, true)) events_->push(std::move(last));
}

}  // namespace varve
