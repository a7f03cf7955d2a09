#include "server/cache_miss.h"

#include "base/error.h"

namespace varve {
namespace {

/// A prompt's last token is always read, so a repeat falls this far short of what the cache holds.
constexpr int kAlwaysRead = 1;

/// Between which landmarks the token at `position` lies.
std::string place_of(int position, std::span<const Landmark> landmarks) {
  const Landmark *last = nullptr, *next = nullptr;
  for (const Landmark& landmark : landmarks) {
    if (landmark.length <= position && (last == nullptr || landmark.length > last->length)) last = &landmark;
    if (landmark.length > position && (next == nullptr || landmark.length < next->length)) next = &landmark;
  }
  std::string place;
  if (last != nullptr) place += ", alike through " + last->name;
  if (next != nullptr) place += (last != nullptr ? " but not " : ", not alike through ") + next->name;
  return place;
}

}  // namespace

std::string cause_of_miss(const Started& started, std::span<const Landmark> landmarks,
                          const LikelyCause& likely_cause) {
  const int shared = started.shared_tokens;
  if (started.diverges && shared > 0) {
    const std::string cause = likely_cause ? likely_cause(shared) : "";
    return message("at token {}, where the prompt leaves the closest cached text{}", shared,
                   cause.empty() ? place_of(shared, landmarks) : ": " + cause);
  }
  if (shared - started.cached_tokens <= kAlwaysRead) return "";
  return message("at token {}, since no checkpoint is kept between there and token {}", started.cached_tokens, shared);
}

}  // namespace varve
