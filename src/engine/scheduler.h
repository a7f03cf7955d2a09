#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "engine/executor.h"
#include "engine/job.h"
#include "engine/prefix_cache.h"
#include "engine/speculator.h"

namespace varve {

/// Decides what each pass reads. Up to `Limits::parallel` jobs run, and the rest wait in order. A pass is either a
/// round of every reply or pieces of prompts; while there are both, they take turns. It has no thread of its own.
///
/// A job is paused for a short one that finds no place, or when memory does not hold them all. It leaves a checkpoint
/// like any other, and goes on from whatever the cache still has.
class Scheduler {
 public:
  /// While replies are being written, a prompt is read in pieces this many times smaller than a chunk, unless
  /// it is shorter than two of them...
  static constexpr int kSharedChunkDivisor = 4;
  /// ...and the replies get this many passes between pieces.
  static constexpr int kDecodePassesPerPiece = 16;
  /// Shorter prompts keep the oldest out of at most so many passes in a row.
  static constexpr int kMostPassesOvertaken = 2;
  /// While replies are being written, idle memory is looked for once in so many passes...
  static constexpr int kPassesBetweenParking = 8;
  /// ...and about this much of it leaves the device after each pass, which takes a few milliseconds.
  static constexpr std::size_t kParkedBytesPerPass = std::size_t{32} << 20;
  /// A short request had better leave a long conversation in place, and a long one wants its room. So the amount grows
  /// as parking goes on, up to this many times.
  static constexpr int kMostParkingPace = 4;

  /// A job that may write no more than this is short.
  static constexpr int kShortReplyTokens = 1024;
  /// A long job reads at least so many tokens before it is paused for a short one.
  static constexpr int kLeastTurnTokens = 256;

  explicit Scheduler(Executor& executor, SecondsClock clock = steady_seconds);

  void add(Job job) { waiting_.push_back(std::move(job)); }
  bool idle() const { return waiting_.empty() && running_.empty() && !cache_.uses_disk(); }

  /// Reuses the storage of `activity`.
  void describe(Activity& activity) const;

  /// Runs at most one pass of the trunk. A fault fails the jobs that it touches, and no others. Throws if a device has
  /// failed for good, and is then of no use but for `fail_all`.
  void step();

  /// Takes the jobs that are over off the device. Each step does so first.
  void retire();
  void fail_all(const std::string& message);
  PrefixCache& cache() { return cache_; }

 private:
  using Jobs = std::list<Job>;

  void admit();
  /// The youngest running job that `job` may take the place of, or the end.
  Jobs::iterator giving_way_to(const Job& job);
  void start(Jobs::iterator job);
  void pause(Jobs::iterator job);
  /// `snapshot` has read `length` tokens of the job's text.
  void keep(const Job& job, std::size_t length, std::unique_ptr<Executor::Snapshot> snapshot);
  void keep_progress(Job& job) { keep(job, job.text_read().size(), executor_.save(job.reader())); }
  void choose_pass();
  void choose_prompt_pieces(bool beside_replies);
  void run_pass();
  void read_runs();
  void cope_with(const OutOfMemory& error);
  void park();

  Executor& executor_;
  Limits limits_;
  PrefixCache cache_;
  std::optional<Speculator> speculator_;
  Jobs waiting_, running_;  // oldest first
  int places_;              // fewer than the limit while memory is short
  int decode_passes_owed_ = 0;
  int passes_overtaken_ = 0;  // of prompts, since the last that read the oldest
  int passes_to_parking_ = 0;
  int passes_of_parking_ = 0;  // in a row

  // The pass: runs_[i] belongs to members_[i].
  std::vector<Job*> members_;
  int most_rows_ = 0;
  std::vector<Executor::Run> runs_;
};

}  // namespace varve
