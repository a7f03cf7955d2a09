#pragma once

// Prompts of a wanted length for a server whose tokenizer is unknown.

#include <cstdint>
#include <string>

#include "app/bench/remote/remote_server.h"

namespace varve::bench {

/// About so many bytes of made-up notes and code. The same seed gives the same text on every system.
std::string filler_text(std::size_t bytes, std::uint32_t seed);

/// A line that no server has seen, to go first, so that none of the prompt is in its cache.
std::string unseen_line();

class Filler {
 public:
  /// Learns from two short requests how the server counts. Throws Error.
  explicit Filler(RemoteServer& server);

  std::string text(int tokens, std::uint32_t seed) const;
  /// What the template and an unseen line add.
  int overhead_tokens() const { return overhead_tokens_; }

 private:
  int overhead_tokens_;
  double bytes_per_token_;
};

}  // namespace varve::bench
