#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

namespace varve::gpu {

/// Shares a wide batch's misses so that link and host finish together. The link takes as long for any expert, and the
/// host longer for each row, so the host gets those with the fewest. Times are in copies of an expert over the link.
class MissShares {
 public:
  /// Of so many pairs of a row and an expert. Each takes room for its input and output on both sides of the link.
  static int most_host_rows(int pairs) { return std::min(pairs, std::max(4096, pairs / 40)); }

  /// RAM bounds the host in a short one and arithmetic in a long one, so neither says much about the other.
  enum class Batch { kShort, kLong };

  struct Load {
    std::span<const int> rows;  // of each expert that is still to be sent, most first
    double backlog;             // of the link
    double row_return;          // to bring one row's result to the card
    float link_share;           // the link's rate over the sum of its own and the host's, for experts of one row
    int most_host_rows;
    Batch batch = Batch::kShort;
  };

  /// How many of the last experts the host computes.
  std::size_t for_host(const Load& load) const {
    // Of the host's time for an expert with one row.
    constexpr double kFurtherRow = 1.0 / 6, kStarting = 2;
    if (load.link_share >= 1) return 0;
    const double one_row =
        (load.batch == Batch::kLong ? of_long_ : of_short_).factor * load.link_share / (1 - load.link_share);
    double host = kStarting * one_row;
    std::size_t sent = load.rows.size();
    for (int host_rows = 0; sent > 0; --sent) {
      const int rows = load.rows[sent - 1];
      host += one_row * (1 + kFurtherRow * (rows - 1)) + load.row_return * rows;
      host_rows += rows;
      if (host >= load.backlog + static_cast<double>(sent) || host_rows > load.most_host_rows) break;
    }
    return load.rows.size() - sent;
  }

  /// The two contend for RAM, and the host has the link to feed, so the model follows which of them really ends first.
  /// A link that goes on to the next layer's experts loses nothing by being first, so it is given less.
  void learn(Batch batch, bool link_was_first, bool link_went_on) {
    constexpr double kLeastStep = 0.04, kStepDecay = 0.8;
    auto& [factor, step] = batch == Batch::kLong ? of_long_ : of_short_;
    const double rise = 1 + (link_went_on ? step / 4 : step);
    factor = std::clamp(link_was_first ? factor * rise : factor / (1 + step), 0.25, 4.0);
    step = std::max(step * kStepDecay, kLeastStep);
  }

 private:
  /// Of the host's time.
  struct Correction {
    double factor = 1;
    double step = 0.32;  // large at first, since one layer of a long batch can take a tenth of a second
  };

  Correction of_short_, of_long_;
};

}  // namespace varve::gpu
