#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/token_rule.h"
#include "ops/sample.h"

namespace varve {

/// The rules of one reply, as masks for the device.
class RuleSet {
 public:
  explicit RuleSet(std::vector<std::shared_ptr<TokenRule>> rules) : rules_(std::move(rules)) {}

  bool empty() const { return rules_.empty(); }
  /// Adds a token to the reply.
  void push(TokenId token);
  /// `rows` choose the next token, and then the one after each guess. Their masks last until the next call.
  void mask(std::span<SampleRow> rows, std::span<const TokenId> guesses, int vocabulary);

 private:
  std::vector<std::shared_ptr<TokenRule>> rules_;
  std::vector<TokenMask> masks_;
};

}  // namespace varve
