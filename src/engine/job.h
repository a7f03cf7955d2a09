#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "engine/activity.h"
#include "engine/event_stream.h"
#include "engine/executor.h"
#include "engine/prefix_tree.h"
#include "engine/prompt_lookup.h"
#include "engine/rule_set.h"
#include "engine/sampler.h"

namespace varve {

/// A request on its way through the engine.
class Job {
 public:
  /// Inside a long prompt, a checkpoint is due after a piece that ends this far from the last one, or a quarter as far
  /// as from the prompt's end if that is more.
  static constexpr int kCheckpointInterval = 2048;

  /// A cut that takes one more wide pass is worth it if it may save so many tokens, or a quarter of a chunk.
  static constexpr int kTokensWorthAPass = 1000;

  /// `request` has been checked against the model's limits.
  Job(Request request, std::shared_ptr<EventQueue> events);

  std::span<const TokenId> prompt() const { return std::span(tokens_).first(prompt_length_); }
  /// Shortest first.
  std::span<const Landmark> landmarks() const { return landmarks_; }
  void start(std::unique_ptr<Executor::Reader> reader, const Reuse& reuse, const Limits& limits);
  RequestActivity activity() const;

  /// Whether the whole prompt has been read.
  bool decoding() const { return read_ >= prompt_length_; }
  int unread_tokens() const { return length() - read_; }
  /// How much to read next, up to `most_rows`. A prompt is cut where it wants a checkpoint, and otherwise evenly.
  int next_rows(int most_rows) const;
  Executor::Run next_run(int most_rows);
  /// For a job that is decoding: its last token, and then `guesses`.
  Executor::Run window(std::span<const TokenId> guesses);
  /// Counts a pass that has read the run of a job that is decoding.
  void begin_round(int guesses);
  /// Takes the next choice of the run that has been read. True if it is `guess`, and the next is wanted too.
  bool take(const TokenChoice& choice, std::optional<TokenId> guess = {});
  /// Called after the pass that read a run of `rows`.
  void advance(int rows) { read_ += rows; }
  /// After that. True if what has been read deserves a checkpoint, which the caller then takes.
  bool claim_checkpoint();
  std::span<const TokenId> text_read() const { return std::span(tokens_).first(read_); }

  // For drafting, once the job is decoding.
  std::span<const TokenId> text() const { return tokens_; }
  int tokens_left() const { return prompt_length_ + max_tokens_ - length(); }
  Executor::Reader& reader() { return *reader_; }
  /// It has seen at least the text that there was at the first call.
  PromptLookup& lookup() { return lookup_ ? *lookup_ : lookup_.emplace(tokens_); }

  void fail(const std::string& message);
  bool over() const { return ended_ || events_->abandoned(); }
  bool failed() const { return failed_; }

 private:
  int length() const { return static_cast<int>(tokens_.size()); }
  void choose_cuts(int parting, int least_saving);
  std::span<const SampleRow> sample_rows(std::span<const TokenId> guesses);
  void end(Event last);

  Tokens tokens_;  // the prompt and the reply so far
  int prompt_length_;
  int read_ = 0;
  int max_tokens_;
  int cached_tokens_ = 0;
  int vocabulary_ = 0;
  std::uint64_t id_;
  Clock::time_point submitted_ = Clock::now(), started_, first_token_;
  std::vector<Landmark> landmarks_;
  std::vector<int> cuts_;  // where the prompt gets checkpoints; ascending
  int last_checkpoint_ = 0;
  Tokens end_tokens_;
  std::optional<int> top_logprobs_;
  Sampler sampler_;
  RuleSet rules_;
  Tokens window_;
  std::optional<PromptLookup> lookup_;
  DraftCounts drafts_;
  std::shared_ptr<EventQueue> events_;
  bool ended_ = false;
  bool failed_ = false;

  std::unique_ptr<Executor::Reader> reader_;
};

}  // namespace varve
