#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <string_view>

namespace varve {

/// Matches a pattern, step by step, against the start of a text of which more may be coming. It looks only a bounded
/// way ahead, so asking again after every token stays linear.
class Lookahead {
 public:
  Lookahead(std::string_view text, bool complete) : text_(text), complete_(complete) {}

  bool matched() const { return state_ == State::kMatched; }
  /// The text ran out before the pattern did, and more is coming.
  bool undecided() const { return state_ == State::kRanOut && !complete_; }
  /// The bytes matched.
  std::size_t size() const { return size_; }
  /// What name() took.
  std::string_view captured() const { return captured_; }

  Lookahead word(std::string_view word) const {
    if (rest().starts_with(word)) return advanced(word.size());
    return stopped(word.starts_with(rest()) ? State::kRanOut : State::kFailed);
  }

  Lookahead optional(std::string_view word) const { return rest().starts_with(word) ? advanced(word.size()) : *this; }

  Lookahead space() const {
    const std::string_view nearby = rest().substr(0, kReach);
    return advanced(std::min(nearby.find_first_not_of(" \t\r\n"), nearby.size()));
  }

  /// A name on one line, and the `>` after it.
  Lookahead name() const {
    const std::size_t end = rest().substr(0, kReach).find_first_of("<>\n");
    if (end == std::string_view::npos) return stopped(rest().size() < kReach ? State::kRanOut : State::kFailed);
    Lookahead named = advanced(end).word(">");
    const std::string_view name = rest().substr(0, end);
    const std::size_t first = name.find_first_not_of(kPadding);
    if (first == std::string_view::npos) return stopped(State::kFailed);
    named.captured_ = name.substr(first, name.find_last_not_of(kPadding) + 1 - first);
    return named;
  }

  Lookahead end() const {
    if (!rest().empty()) return stopped(State::kFailed);
    return complete_ ? *this : stopped(State::kRanOut);
  }

  /// Takes nothing more, but only matches if one of these longer patterns does.
  Lookahead followed_by(std::initializer_list<Lookahead> patterns) const {
    if (std::ranges::any_of(patterns, &Lookahead::matched)) return *this;
    return stopped(std::ranges::any_of(patterns, &Lookahead::undecided) ? State::kRanOut : State::kFailed);
  }

 private:
  enum class State { kMatched, kRanOut, kFailed };
  static constexpr std::size_t kReach = 256;
  static constexpr std::string_view kPadding = " \t\r\"'";

  std::string_view rest() const { return text_.substr(size_); }

  Lookahead advanced(std::size_t bytes) const {
    Lookahead next = *this;
    if (matched()) next.size_ += bytes;
    return next;
  }

  Lookahead stopped(State state) const {
    Lookahead next = *this;
    if (matched()) next.state_ = state;
    return next;
  }

  std::string_view text_;
  bool complete_;
  State state_ = State::kMatched;
  std::size_t size_ = 0;
  std::string_view captured_;
};

}  // namespace varve
