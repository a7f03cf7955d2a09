#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "engine/scheduler.h"

namespace varve::bench {

struct Written {
  int tokens = 0;
  DraftCounts drafts;
};

/// A greedy reply to a prompt, written on demand. Its first token is that which reading the prompt gives.
class Reply {
 public:
  virtual ~Reply() = default;

  /// Tells what this call has added.
  virtual Written write_until(int tokens) = 0;
};

/// As the server would write it. Those to several prompts are written at once, and count as one. Some of them may be
/// well ahead by the time that the last has its first token.
class ServedReply final : public Reply {
 public:
  ServedReply(Executor& executor, const std::vector<Tokens>& prompts, int max_tokens);

  Written write_until(int tokens) override;
  const Tokens& first_tokens() const { return streams_.front().tokens; }

 private:
  struct Stream {
    void take_events();
    Written written() const { return {static_cast<int>(tokens.size()), drafts}; }

    std::shared_ptr<EventQueue> events = std::make_shared<EventQueue>();
    Tokens tokens;
    DraftCounts drafts;
  };

  Scheduler scheduler_;
  std::vector<Stream> streams_;
};

/// A reply that is known already, written again in windows of one width that are wholly accepted. A draft layer takes a
/// step for each guess.
class WindowedReply final : public Reply {
 public:
  WindowedReply(Executor& executor, const Tokens& prompt, const Tokens& reply, int window);

  Written write_until(int tokens) override;

 private:
  int written() const { return std::max(0, 1 + read_ - prompt_length_); }
  void read(int rows, int samples);
  void run_round();

  Executor& executor_;
  std::unique_ptr<Executor::Reader> reader_;
  Tokens text_;
  int prompt_length_;
  int window_;
  int read_ = 0;
};

}  // namespace varve::bench
