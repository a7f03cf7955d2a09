#include "engine/scheduler.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "base/error.h"
#include "base/portable.h"

namespace varve {

Scheduler::Scheduler(Executor& executor, SecondsClock clock)
    : executor_(executor), limits_(executor.limits()), cache_(executor) {
  if (limits_.drafting != Drafting::kNone) speculator_.emplace(executor, std::move(clock));
}

void Scheduler::step() {
  retire();
  admit();
  choose_pass();
  if (members_.empty()) return;
  try {
    run_pass();
    park();
  } catch (const std::exception& error) {
    for (Job* job : members_) job->fail(error.what());
  }
}

void Scheduler::describe(Activity& activity) const {
  const auto list = [](const std::list<Job>& jobs, std::vector<RequestActivity>& out) {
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
        for (const Landmark& landmark : job->landmarks()) cache_.favour(job->prompt().first(landmark.length));
        cache_.keep(job->text_read(), job->reader());
      }
      job = running_.erase(job);
    } else {
      ++job;
    }
  }
}

void Scheduler::admit() {
  waiting_.remove_if([](const Job& job) { return job.over(); });
  while (!waiting_.empty() && std::ssize(running_) < limits_.parallel) {
    try {
      start(waiting_.front());
      running_.splice(running_.end(), waiting_, waiting_.begin());
      decode_passes_owed_ = 0;
    } catch (const std::exception& error) {
      waiting_.front().fail(error.what());
      waiting_.pop_front();
    }
  }
}

void Scheduler::start(Job& job) {
  auto [reader, reuse] = cache_.open(job.prompt());
  job.start(std::move(reader), reuse, limits_);
}

void Scheduler::choose_pass() {
  members_.clear();
  const auto decoding = std::ranges::count_if(running_, &Job::decoding);
  if (decoding == 0 || (decoding < std::ssize(running_) && decode_passes_owed_ == 0)) {
    most_rows_ = ceil_div(limits_.chunk_tokens, decoding == 0 ? 1 : kSharedChunkDivisor);
    choose_prompt_pieces();
    decode_passes_owed_ = kDecodePassesPerPiece;
  } else {
    most_rows_ = 1;
    for (Job& job : running_) {
      if (job.decoding()) members_.push_back(&job);
    }
    decode_passes_owed_ = std::max(decode_passes_owed_ - 1, 0);
  }
}

/// Shortest first, so that a small request does not wait for a long prompt; then whatever else fits.
void Scheduler::choose_prompt_pieces() {
  std::vector<Job*> reading;
  for (Job& job : running_) {
    if (!job.decoding()) reading.push_back(&job);
  }
  std::ranges::stable_sort(reading, {}, &Job::unread_tokens);

  int room = most_rows_;
  for (Job* job : reading) {
    room -= job->next_rows(most_rows_);
    if (room < 0) break;
    members_.push_back(job);
  }
}

void Scheduler::run_pass() {
  try {
    if (speculator_ && members_.size() == 1 && members_.front()->decoding()) {
      speculator_->run_round(*members_.front());
    } else {
      read_runs();
    }
  } catch (const OutOfMemory& error) {
    // Nothing has changed, so the next step tries again with what this frees.
    if (!cache_.make_room()) running_.back().fail(error.what());
    decode_passes_owed_ = 0;
  }
}

void Scheduler::read_runs() {
  runs_.clear();
  for (Job* job : members_) runs_.push_back(job->next_run(most_rows_));
  auto choice = executor_.forward(runs_).begin();
  for (std::size_t i = 0; i < runs_.size(); ++i) {
    Job& job = *members_[i];
    if (job.decoding()) job.begin_round(0);
    if (!runs_[i].samples.empty()) job.take(*choice++);
    job.advance(static_cast<int>(runs_[i].tokens.size()));
    if (job.claim_checkpoint()) cache_.keep(job.text_read(), job.reader());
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
    passes_to_parking_ = cache_.park(kParkedBytesPerPass) ? 1 : kPassesBetweenParking;
  }
}

}  // namespace varve
