#pragma once

#include <span>

#include "base/ids.h"
#include "format/matrix.h"

namespace varve {

/// The tokens that a step of a draft chooses among, so that it need not read the whole head. A vocabulary begins with
/// its commonest tokens and ends with the markers of a chat, so this is its last few and some eighths from its start.
class Shortlist {
 public:
  static constexpr int kWhole = 8;

  /// `eighths` is from 1 to kWhole. Sequences that draft together share the longest of their lists.
  Shortlist(int vocabulary, int eighths);

  /// Copies of so many of the head's last rows lie right before its first, which makes any list one matrix.
  static int repeated_rows(int vocabulary);
  /// The list that would have served the end of `text` best.
  static int eighths_for(std::span<const TokenId> text, int vocabulary);

  Matrix rows_of(Matrix head) const;
  TokenId token_of_row(int row) const { return row < last_ ? vocabulary_ - last_ + row : row - last_; }

 private:
  bool lacks(TokenId token) const { return token >= first_ && token < vocabulary_ - last_; }

  int vocabulary_;
  int last_;
  int first_;
};

}  // namespace varve
