#pragma once

#include <optional>

#include "base/ids.h"
#include "engine/token_rule.h"
#include "text/tokenizer.h"

namespace varve {

/// Closes a think block that the prompt left open once it has `budget` tokens, so that the model goes on to answer.
class ThinkingBudget final : public TokenRule {
 public:
  ThinkingBudget(const Tokenizer& tokenizer, int budget) : closing_(tokenizer.encode("\n</think>")), budget_(budget) {}

  void narrow(TokenMask& next) override {
    if (!closed_at_ && pushed_ >= budget_) next.force(closing_.at(pushed_ - budget_));
  }

  void push(TokenId token) override {
    if (!closed_at_ && token == closing_.back()) closed_at_ = pushed_;
    ++pushed_;
  }

  void pop(int count) override {
    pushed_ -= count;
    if (closed_at_ >= pushed_) closed_at_.reset();
  }

 private:
  Tokens closing_;
  int budget_;
  int pushed_ = 0;
  std::optional<int> closed_at_;
};

}  // namespace varve
