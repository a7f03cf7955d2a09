#pragma once

#include <chrono>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/ids.h"
#include "engine/sampling.h"
#include "engine/token_rule.h"
#include "ops/sample.h"

namespace varve {

struct PromptImage;

/// A prefix of a prompt that later prompts may share although they differ just after it.
struct Landmark {
  int length;
  std::string name;  // for the log, such as "the tools"
};

/// A prompt to continue. Callers always send all of it; the engine finds what it has read already.
struct Request {
  Tokens prompt;
  /// At least 1. Shortened to the room that the prompt leaves in the context.
  int max_tokens = std::numeric_limits<int>::max();
  /// Sampling one of these ends the reply. It is delivered like any other token. Without any, not even a loop does.
  Tokens end_tokens;
  Sampling sampling;
  /// Asks for each token's log-probability, and for this many of the likeliest tokens beside it: kMaxLikeliest at most.
  std::optional<int> top_logprobs;
  /// In any order. Of those that are not cached, the first two and the last two get checkpoints, and the others if
  /// they are far apart. Naming one again in later requests keeps it from being evicted. The reply's end gets one
  /// unasked.
  std::vector<Landmark> landmarks;
  /// A token must be allowed by all of them. No other request shares them.
  std::vector<std::shared_ptr<TokenRule>> rules;
  /// The caller's name for it, in Activity.
  std::uint64_t id = 0;
  /// In the prompt's order.
  std::vector<std::shared_ptr<const PromptImage>> images;
};

using Clock = std::chrono::steady_clock;

/// The request has left the queue.
struct Started {
  int cached_tokens;  // of the prompt, which need not be read again
  Clock::time_point time;
  /// How far the prompt agrees with any text that the cache holds; at least `cached_tokens`.
  int shared_tokens = 0;
  /// Whether that text goes on, in another way than the prompt. If not, what follows is new, or has been evicted.
  bool diverges = false;
  bool from_disk = false;
  /// The request's landmark at `cached_tokens`, if it has one there.
  std::string landmark;
};

/// Of a reply so far.
struct DraftCounts {
  int rounds = 0;    // passes after the one that gave the first token
  int drafted = 0;   // guesses that were verified
  int accepted = 0;  // those that were right
};

struct Sampled {
  TokenId token;
  Clock::time_point time;
  // Only with `Request::top_logprobs`.
  float logprob = 0;
  std::vector<TokenLogprob> likeliest;  // best first

  DraftCounts drafts;
};

struct Finished {
  enum class Reason {
    kEndToken,
    kLength,
    kLoop,  // it was repeating itself without end
  };
  Reason reason;
};

struct Failed {
  std::string message;
};

/// A request's events are Started, at least one Sampled, and Finished. Failed ends them at any point.
using Event = std::variant<Started, Sampled, Finished, Failed>;

}  // namespace varve
