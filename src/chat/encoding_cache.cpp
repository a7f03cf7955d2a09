#include "chat/encoding_cache.h"

#include <algorithm>
#include <utility>

#include "engine/engine.h"

namespace varve {

Tokens EncodingCache::encode(std::string_view quoted) {
  constexpr std::size_t kStretchBytes = 4096;
  Tokens tokens;
  while (!quoted.empty()) {
    const std::string_view stretch = quoted.substr(0, tokenizer_.next_seam(quoted, kStretchBytes));
    auto known = stretches_.find(stretch);
    if (!known) {
      Tokens fresh = tokenizer_.encode_quoted(stretch);
      const std::size_t bytes = fresh.capacity() * sizeof(TokenId);
      known = stretches_.put(stretch, std::move(fresh), bytes);
    }
    tokens.insert(tokens.end(), known->begin(), known->end());
    quoted.remove_prefix(stretch.size());
  }
  return tokens;
}

void EncodingCache::refuse_far_too_long(std::string_view quoted, int context) const {
  constexpr std::size_t kUsualBytesPerToken = 4, kSampleBytes = std::size_t{1} << 16;
  const std::size_t most_tokens = std::max(std::size_t{2} * context, std::size_t{1} << 18);
  if (quoted.size() <= most_tokens * kUsualBytesPerToken) return;
  std::size_t tokens = 0;
  for (std::size_t at = 0; at + kSampleBytes < quoted.size(); at += kSampleBytes) {
    tokens += tokenizer_.encode_quoted(quoted.substr(at, kSampleBytes)).size();
    if (tokens > most_tokens) throw ContextOverflow(tokens * quoted.size() / (at + kSampleBytes), context);
  }
}

}  // namespace varve
