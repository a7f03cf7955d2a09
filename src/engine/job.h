#pragma once

#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "engine/activity.h"
#include "engine/event_stream.h"
#include "engine/executor.h"
#include "engine/loop_finder.h"
#include "engine/prefix_tree.h"
#include "engine/prompt_lookup.h"
#include "engine/rule_set.h"
#include "engine/sampler.h"

namespace varve {

/// A request on its way through the engine.
class Job {
 public:
  /// `request` has been checked against the model's limits.
  Job(Request request, std::shared_ptr<EventQueue> events);

  /// Shortest first.
  std::span<const Landmark> landmarks() const { return landmarks_; }
  /// The prompt and the reply so far, with keys in place of images' tokens (engine/prompt_image.h).
  std::span<const TokenId> text() const { return keyed_; }
  /// `reader` has read some of that.
  void start(std::unique_ptr<Executor::Reader> reader, const Reuse& reuse, int vocabulary);
  /// Gives up its reader, until it is started again.
  void pause() { reader_.reset(); }
  bool has_started() const { return started_ != Clock::time_point{}; }
  /// Since it was last started.
  int tokens_read_in_turn() const { return read_ - turn_start_; }
  RequestActivity activity() const;

  /// Whether it has read all the text that it started with.
  bool decoding() const { return read_ >= reading_end_; }
  int unread_tokens() const { return length() - read_; }
  /// How much to read next, up to `most_rows`. A narrow run ends where a checkpoint is wanted; a wide one has marks.
  int next_rows(int most_rows) const;
  Executor::Run next_run(int most_rows);
  /// Whether it will leave a checkpoint where its text parts from that of `other`. It plans one if that is far ahead.
  bool reads_for(const Job& other);
  /// Does without the marks of that run, to save memory. False if it had none.
  bool forgo_marks();
  /// For a job that is decoding: its last token, and then `guesses`.
  Executor::Run window(std::span<const TokenId> guesses);
  /// Counts a pass that has read the run of a job that is decoding.
  void begin_round(int guesses);
  /// Takes the next choice of the run that has been read. True if it is `guess`, and the next is wanted too.
  bool take(const TokenChoice& choice, std::optional<TokenId> guess = {});
  /// Called after the pass that read a run of `rows`.
  void advance(int rows) { read_ += rows; }
  /// After that. True if what has been read deserves a checkpoint.
  bool wants_checkpoint() const;
  std::span<const TokenId> text_read() const { return text().first(read_); }

  // For drafting, once the job is decoding.
  int tokens_written() const { return length() - prompt_length_; }
  int tokens_left() const { return prompt_length_ + max_tokens_ - length(); }
  Executor::Reader& reader() { return *reader_; }
  /// It has seen at least the text that there was at the first call.
  PromptLookup& lookup() { return lookup_ ? *lookup_ : lookup_.emplace(keyed_); }

  void fail(const std::string& message);
  bool over() const { return ended_ || events_->abandoned(); }
  bool failed() const { return failed_; }

 private:
  int length() const { return static_cast<int>(tokens_.size()); }
  std::span<const SampleRow> sample_rows(std::span<const TokenId> guesses);
  void end(Event last);

  Tokens tokens_;
  std::vector<std::shared_ptr<const PromptImage>> images_;
  Tokens keyed_;
  int prompt_length_;
  int reading_end_;
  int turn_start_ = 0;
  int read_ = 0;
  int max_tokens_;
  int cached_tokens_ = 0;
  int vocabulary_ = 0;
  std::uint64_t id_;
  Clock::time_point submitted_ = Clock::now(), started_, first_token_;
  std::vector<Landmark> landmarks_;
  std::set<int> points_;    // where the text gets checkpoints
  std::vector<int> marks_;  // those inside the last run, counted from its start
  Tokens end_tokens_;
  std::optional<int> top_logprobs_;
  Sampler sampler_;
  RuleSet rules_;
  LoopFinder loops_;
  Tokens window_;
  std::optional<PromptLookup> lookup_;
  DraftCounts drafts_;
  std::shared_ptr<EventQueue> events_;
  bool ended_ = false;
  bool failed_ = false;
  bool short_of_memory_ = false;

  std::unique_ptr<Executor::Reader> reader_;
};

}  // namespace varve
