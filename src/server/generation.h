#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "chat/prompt.h"
#include "chat/reply_decoder.h"
#include "server/served_model.h"

// A reply as text and calls, in no API's dialect.

namespace varve {

/// Added to a logit or taken from it, this decides the matter.
inline constexpr float kStrongestBias = 100;

struct GenerationRequest {
  Request request;
  DecoderOptions decoding;
  Prompt prompt;  // empty unless it is a chat
  bool stream = false;
};

/// More of a reply.
struct ReplyPiece {
  Reply text;
  std::vector<Sampled> tokens;  // only if log-probabilities were asked for

  bool empty() const { return text.empty() && tokens.empty(); }
  void append(const ReplyPiece& next);
};

struct Outcome {
  Ending ending = Ending::kLength;
  std::optional<std::string> stop_string;
  RequestWork work;  // its reply tokens include the thinking and the end token
  int reasoning_tokens = 0;
};

/// A request that the engine has accepted. Destroying it cancels it.
class Generation {
 public:
  struct Client {
    /// Also gets an empty piece after every ten seconds of silence, to show that the server is alive.
    std::function<void(const ReplyPiece&)> receive;
    std::function<bool()> connected;
  };

  /// Throws RequestError or QueueFull if the engine refuses.
  Generation(ServedModel& model, GenerationRequest request);

  int prompt_tokens() const { return static_cast<int>(submission_.work().prompt_tokens); }

  /// Passes on the reply as it is written. Throws Error if the engine fails it or the client leaves.
  Outcome deliver(const Client& client);

 private:
  /// Returns why the tokens have stopped, if they have.
  std::optional<Finished::Reason> absorb(Event event, ReplyPiece& piece);
  Outcome finish(Finished::Reason reason, ReplyPiece& last);
  Ending ending(Finished::Reason reason) const;

  ServedModel& model_;
  Prompt prompt_;
  bool wants_logprobs_;
  ReplyDecoder decoder_;
  Submission submission_;
  Tokens written_;
  Reply reply_;
};

}  // namespace varve
