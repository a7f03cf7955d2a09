#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "chat/reply_decoder.h"
#include "server/served_model.h"

// A reply as text, in no API's dialect.

namespace varve {

struct GenerationRequest {
  Request request;
  ReplyStart reply_start = ReplyStart::kPlainText;
  std::vector<std::string> stop_strings;
};

/// More of a reply.
struct ReplyPiece {
  ReplyDelta text;
  std::vector<Sampled> tokens;  // only if log-probabilities were asked for

  bool empty() const { return text.empty() && tokens.empty(); }
  void append(const ReplyPiece& next);
};

struct Outcome {
  enum class Reason { kEndToken, kStopString, kLength };

  Reason reason = Reason::kLength;
  int prompt_tokens = 0;  // cached ones included
  int cached_tokens = 0;
  int reply_tokens = 0;  // reasoning and the end token included
  int reasoning_tokens = 0;
  double prompt_seconds = 0;  // from leaving the queue to the first token
  double reply_seconds = 0;   // from the first token to the last
  DraftCounts drafts;

  /// In tokens a second; 0 where there was nothing to time.
  double prompt_rate() const;
  double reply_rate() const;
};

/// A request that the engine has accepted. Destroying it cancels it.
class Generation {
 public:
  struct Client {
    /// Also gets an empty piece after every ten seconds of silence, to show that the server is alive.
    std::function<void(const ReplyPiece&)> receive;
    std::function<bool()> connected;
  };

  /// Throws RequestError if the engine refuses.
  Generation(ServedModel& model, GenerationRequest request);

  /// Passes on the reply as it is written. Throws Error if the engine fails it or the
  /// client leaves.
  Outcome deliver(const Client& client);

 private:
  /// Returns why the reply ended, if it has.
  std::optional<Outcome::Reason> absorb(Event event, ReplyPiece& piece);

  Outcome outcome_;
  bool wants_logprobs_;
  ReplyDecoder decoder_;
  Submission submission_;
  Clock::time_point started_, first_token_;
};

}  // namespace varve
