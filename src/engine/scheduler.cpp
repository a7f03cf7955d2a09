#include "engine/scheduler.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "base/error.h"
#include "base/portable.h"

namespace varve {

Scheduler::Scheduler(Executor& executor, SecondsClock clock)
    : executor_(executor), limits_(executor.limits()), cache_(executor), places_(limits_.parallel) {
  if (limits_.drafting != Drafting::kNone) speculator_.emplace(executor, std::move(clock));
}

void Scheduler::step() {
  retire();
  // With nothing to run, the wait keeps this thread from spinning, and is short enough for new arrivals.
  cache_.go_on_with_disk(std::chrono::milliseconds(running_.empty() ? 2 : 0));
  admit();
  choose_pass();
  if (members_.empty()) return;
  try {
    run_pass();
    park();
  } catch (const std::exception& error) {
    executor_.check_devices();
    for (Job* job : members_) job->fail(error.what());
  }
}

void Scheduler::describe(Activity& activity) const {
  const auto list = [](const Jobs& jobs, std::vector<RequestActivity>& out) {
    out.clear();
    for (const Job& job : jobs) {
      if (!job.over()) out.push_back(job.activity());
    }
  };
  list(running_, activity.running);
  list(waiting_, activity.waiting);
  activity.checkpoints = cache_.checkpoints();
}

void Scheduler::fail_all(const std::string& message) {
  retire();
  running_.splice(running_.end(), waiting_);
  for (Job& job : running_) job.fail(message);
  running_.clear();
}

void Scheduler::retire() {
  for (auto job = running_.begin(); job != running_.end();) {
    if (job->over()) {
      if (job->failed()) {
        cache_.forget(job->text_read());  // the fault may lie in one of those
      } else {
        keep_progress(*job);
      }
      places_ = limits_.parallel;
      job = running_.erase(job);
    } else {
      ++job;
    }
  }
}

void Scheduler::admit() {
  waiting_.remove_if([](const Job& job) { return job.over(); });
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const auto job = next++;
    const bool has_place = std::ssize(running_) < places_;
    const auto displaced = has_place ? running_.end() : giving_way_to(*job);
    if (!has_place && displaced == running_.end()) continue;
    if (cache_.awaits_disk(job->text())) continue;
    if (std::ranges::any_of(running_, [&](Job& other) { return other.reads_for(*job); })) continue;
    if (!has_place) pause(displaced);
    start(job);
  }
}

Scheduler::Jobs::iterator Scheduler::giving_way_to(const Job& job) {
  if (job.has_started() || job.tokens_left() > kShortReplyTokens) return running_.end();
  const auto youngest = std::find_if(running_.rbegin(), running_.rend(), [&](const Job& other) {
    return other.tokens_read_in_turn() >= kLeastTurnTokens &&
           (other.tokens_left() > kShortReplyTokens ||
            other.unread_tokens() > limits_.chunk_tokens + std::ssize(job.text()));
  });
  return youngest == running_.rend() ? running_.end() : std::prev(youngest.base());
}

void Scheduler::start(Jobs::iterator job) {
  try {
    auto [reader, reuse] = cache_.open(job->text());
    for (const Landmark& landmark : job->landmarks()) {
      if (landmark.length <= reuse.length) cache_.favour(job->text().first(landmark.length));
    }
    job->start(std::move(reader), reuse, limits_.vocabulary);
    running_.splice(running_.end(), waiting_, job);
    decode_passes_owed_ = 0;
  } catch (const std::exception& error) {
    if (dynamic_cast<const OutOfMemory*>(&error) != nullptr && !running_.empty()) {
      places_ = static_cast<int>(running_.size());
    } else {
      executor_.check_devices();
      job->fail(error.what());
    }
  }
}

void Scheduler::pause(Jobs::iterator job) {
  keep_progress(*job);
  job->pause();
  waiting_.splice(waiting_.begin(), running_, job);
}

void Scheduler::keep(const Job& job, std::size_t length, std::unique_ptr<Executor::Snapshot> snapshot) {
  cache_.keep(job.text().first(length), std::move(snapshot));
  if (std::ranges::count(job.landmarks(), static_cast<int>(length), &Landmark::length) > 0)
    cache_.favour(job.text().first(length));
}

void Scheduler::choose_pass() {
  members_.clear();
  const auto decoding = std::ranges::count_if(running_, &Job::decoding);
  if (decoding == 0 || (decoding < std::ssize(running_) && decode_passes_owed_ == 0)) {
    choose_prompt_pieces(decoding > 0);
  } else {
    most_rows_ = 1;
    for (Job& job : running_) {
      if (job.decoding()) members_.push_back(&job);
    }
    decode_passes_owed_ = std::max(decode_passes_owed_ - 1, 0);
  }
}

/// Shortest first, so that a small request does not wait for a long prompt; then whatever else fits. Now and then the
/// oldest goes first, or a stream of small ones would starve it.
void Scheduler::choose_prompt_pieces(bool beside_replies) {
  std::vector<Job*> reading;
  int unread = 0;
  int held = 0;
  for (Job& job : running_) {
    held += static_cast<int>(job.text_read().size());
    if (job.decoding()) continue;
    reading.push_back(&job);
    unread += job.unread_tokens();
  }
  if (reading.empty()) return;
  const Job* oldest = reading.front();
  const bool overdue = passes_overtaken_ >= kMostPassesOvertaken;
  std::ranges::stable_sort(reading.begin() + (overdue ? 1 : 0), reading.end(), {}, &Job::unread_tokens);

  const bool narrow = unread <= limits_.narrow_prompt_tokens;
  const int chunk = limits_.chunk_after(held);
  const int whole = chunk * limits_.chunks_per_pass;
  const int piece = ceil_div(chunk, kSharedChunkDivisor);
  const int first = reading.front()->unread_tokens();
  most_rows_ = std::min(whole, narrow              ? kNarrowRows
                               : !beside_replies   ? whole
                               : first < 2 * piece ? std::max(first, piece)
                                                   : piece);
  decode_passes_owed_ = narrow ? 0 : kDecodePassesPerPiece;

  int room = most_rows_;
  for (Job* job : reading) {
    room -= job->next_rows(most_rows_);
    if (room < 0) break;
    members_.push_back(job);
  }
  passes_overtaken_ = std::ranges::count(members_, oldest) > 0 ? 0 : passes_overtaken_ + 1;
}

void Scheduler::run_pass() {
  try {
    if (speculator_ && members_.size() < kNarrowRows && members_.front()->decoding()) {
      speculator_->run_round(members_);
    } else {
      read_runs();
    }
  } catch (const OutOfMemory& error) {
    cope_with(error);
    decode_passes_owed_ = 0;
  }
}

/// Nothing has changed, so the next step tries again. What costs least is given up first.
void Scheduler::cope_with(const OutOfMemory& error) {
  if (executor_.park(SIZE_MAX).freed_bytes > 0) return;
  if (std::ranges::count_if(members_, &Job::forgo_marks) > 0 || cache_.make_room()) return;
  if (running_.size() == 1) return running_.back().fail(error.what());
  pause(std::prev(running_.end()));
  places_ = static_cast<int>(running_.size());
}

void Scheduler::read_runs() {
  runs_.clear();
  for (Job* job : members_) runs_.push_back(job->next_run(most_rows_));
  auto choice = executor_.forward(runs_).begin();
  for (std::size_t i = 0; i < runs_.size(); ++i) {
    Job& job = *members_[i];
    if (job.decoding()) job.begin_round(0);
    if (!runs_[i].samples.empty()) job.take(*choice++);
    if (!runs_[i].marks.empty()) {
      auto mark = runs_[i].marks.begin();
      for (auto& snapshot : executor_.take_marks(job.reader())) {
        keep(job, job.text_read().size() + *mark++, std::move(snapshot));
      }
    }
    job.advance(static_cast<int>(runs_[i].tokens.size()));
    if (job.wants_checkpoint()) keep_progress(job);
  }
}

/// Only ever beside running jobs, whose memory stays: so the last to end is still on the device for its next turn.
void Scheduler::park() {
  const auto replying = [](const Job& job) { return job.decoding() && !job.over(); };
  const auto about_to_reply = [&](const Job& job) {
    return !job.decoding() && job.unread_tokens() <= limits_.chunk_tokens;
  };
  if (std::ranges::any_of(running_, about_to_reply)) return;
  if (std::ranges::none_of(running_, replying)) {
    cache_.park();
  } else if (--passes_to_parking_ <= 0) {
    const int pace = std::min(1 + passes_of_parking_ / kPassesBetweenParking, kMostParkingPace);
    const bool more_to_park = cache_.park(kParkedBytesPerPass * pace);
    passes_of_parking_ = more_to_park ? passes_of_parking_ + 1 : 0;
    passes_to_parking_ = more_to_park ? 1 : kPassesBetweenParking;
  }
}

}  // namespace varve
