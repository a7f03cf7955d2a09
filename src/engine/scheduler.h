#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "engine/executor.h"
#include "engine/job.h"
#include "engine/prefix_cache.h"
#include "engine/speculator.h"

namespace varve {

/// Decides what each pass reads. Up to `Limits::parallel` jobs run, and the rest wait in order. A pass is either one
/// token of every reply or pieces of prompts; while there are both, they take turns. A reply that is the only one is
/// drafted, if the model allows. It has no thread of its own.
class Scheduler {
 public:
  /// While replies are being written, a prompt is read in pieces this many times smaller than a chunk...
  static constexpr int kSharedChunkDivisor = 4;
  /// ...and the replies get this many passes between pieces.
  static constexpr int kDecodePassesPerPiece = 16;
  /// While replies are being written, idle memory is looked for once in so many passes...
  static constexpr int kPassesBetweenParking = 8;
  /// ...and about this much of it leaves the device after each pass, which takes a few milliseconds.
  static constexpr std::size_t kParkedBytesPerPass = std::size_t{32} << 20;

  explicit Scheduler(Executor& executor, SecondsClock clock = steady_seconds);

  void add(Job job) { waiting_.push_back(std::move(job)); }
  bool idle() const { return waiting_.empty() && running_.empty(); }

  /// Reuses the storage of `activity`.
  void describe(Activity& activity) const;

  /// Runs at most one pass of the trunk. A fault fails the jobs that it touches, and no others.
  void step();

  void fail_all(const std::string& message);
  void forget_conversations() { cache_.clear(); }
  void save_conversations(const DiskCache::Interrupted& interrupted) { cache_.save(interrupted); }

 private:
  void retire();
  void admit();
  void start(Job& job);
  void choose_pass();
  void choose_prompt_pieces();
  void run_pass();
  void read_runs();
  void park();

  Executor& executor_;
  Limits limits_;
  PrefixCache cache_;
  std::optional<Speculator> speculator_;
  std::list<Job> waiting_, running_;  // oldest first
  int decode_passes_owed_ = 0;
  int passes_to_parking_ = 0;

  // The pass: runs_[i] belongs to members_[i].
  std::vector<Job*> members_;
  int most_rows_ = 0;
  std::vector<Executor::Run> runs_;
};

}  // namespace varve
