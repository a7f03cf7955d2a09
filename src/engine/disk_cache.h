#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/executor.h"
#include "engine/part_files.h"
#include "engine/prefix_tree.h"

namespace varve {

/// Loads and saves checkpoints a part at a time, so that passes can run in between. Other threads wait for the disk.
/// Trouble with a file is a warning, and costs at most that checkpoint.
class DiskCache {
 public:
  /// Shorter texts are read again about as fast.
  static constexpr int kLeastTokens = 1000;

  /// Asked between files.
  using Interrupted = std::function<bool()>;
  /// How long a call may wait for the disk.
  using Patience = std::chrono::milliseconds;

  DiskCache(Executor& executor, const DiskPlace& place);

  /// The length of the longest checkpoint within `text` that is worth loading when `known` tokens are at hand, or 0.
  int find(std::span<const TokenId> text, int known) const;

  /// Of a text that was found. One is loaded at a time.
  void begin_loading(std::span<const TokenId> text);
  bool loading() const { return load_.has_value(); }
  /// Gives the checkpoint once it is whole. If it throws OutOfMemory, it may be called again.
  std::optional<KeptText> go_on_loading(Patience patience);
  /// Returns its text.
  Tokens give_up_loading();

  /// Is to write what is new in as many of the first `checkpoints` as the budget holds. It keeps them until then.
  void begin_saving(std::vector<KeptText> checkpoints);
  bool saving() const { return !unwritten_.empty() || writing_.valid(); }
  void go_on_saving(Patience patience);
  /// If it is interrupted, the rest is never written.
  void finish_saving(const Interrupted& interrupted);

 private:
  struct Load {
    Tokens text;
    std::unique_ptr<Executor::Snapshot> snapshot;
    int decoded = 0;  // parts: the last, and then the others in order
    std::deque<std::shared_future<std::string>> reading;
  };

  struct Unwritten {
    std::shared_ptr<const KeptText> checkpoint;
    int part;
  };

  void end_writing();
  void give_up_saving(const std::exception& error);

  Executor& executor_;
  PartFiles files_;
  std::vector<int> lengths_;  // as in a listing
  std::optional<Load> load_;

  std::uint64_t budget_bytes_;
  std::deque<Unwritten> unwritten_;
  std::vector<Tokens> to_stay_;  // of the checkpoints being saved, the most wanted last
  std::future<void> writing_;
};

}  // namespace varve
