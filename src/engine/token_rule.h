#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/ids.h"

namespace varve {

/// The tokens that may come next. It starts with all of them, and then costs nothing.
class TokenMask {
 public:
  explicit TokenMask(int vocabulary) : vocabulary_(vocabulary) {}

  void forbid(TokenId token);
  /// Forbids every other token.
  void force(TokenId token);
  /// Forbids the tokens whose bits are clear, or lie past the end. Token t is bit t % 32 of word t / 32.
  void intersect(std::span<const std::uint32_t> bits);
  void allow_all() { words_.clear(); }

  bool allows(TokenId token) const;
  /// As SampleRow::allowed.
  const std::uint32_t* bits() const { return words_.empty() ? nullptr : words_.data(); }

 private:
  std::span<std::uint32_t> words();

  int vocabulary_;
  std::vector<std::uint32_t> words_;
};

/// Forces or forbids tokens of one reply, as a grammar or a limit on thinking does. Once its request is submitted, only
/// the engine's thread calls it. What it throws fails that request alone.
///
/// Drafting pushes guesses and pops them again, so what it allows must depend only on the tokens that stand pushed.
class TokenRule {
 public:
  virtual ~TokenRule() = default;

  /// Narrows `next` to what may follow the reply so far.
  virtual void narrow(TokenMask& next) = 0;
  /// Adds a token that it allowed.
  virtual void push(TokenId token) = 0;
  /// Takes back the last `count` tokens: at least 1, and fewer than kNarrowRows.
  virtual void pop(int count) = 0;
};

}  // namespace varve
