#include "engine/rule_set.h"

namespace varve {

void RuleSet::push(TokenId token) {
  for (const auto& rule : rules_) rule->push(token);
}

void RuleSet::mask(std::span<SampleRow> rows, std::span<const TokenId> guesses, int vocabulary) {
  if (rules_.empty()) return;
  if (masks_.size() < rows.size()) masks_.resize(rows.size(), TokenMask(vocabulary));
  int pushed = 0;
  for (;; ++pushed) {
    TokenMask& mask = masks_[pushed];
    mask.allow_all();
    for (const auto& rule : rules_) rule->narrow(mask);
    rows[pushed].allowed = mask.bits();
    // A forbidden guess cannot be chosen, so the rows after it are never looked at.
    if (pushed == std::ssize(guesses) || !mask.allows(guesses[pushed])) break;
    push(guesses[pushed]);
  }
  if (pushed == 0) return;
  for (const auto& rule : rules_) rule->pop(pushed);
}

}  // namespace varve
