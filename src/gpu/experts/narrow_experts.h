#pragma once

#include <chrono>
#include <functional>
#include <span>
#include <vector>

#include "gpu/experts/slot_table.h"
#include "gpu/kernels/mailbox.h"
#include "gpu/launch/expert_products.h"
#include "ops/accelerator.h"

namespace varve::gpu {

/// The experts of narrow batches. The card computes those that it holds or pulls, while the host computes the others
/// and returns them through a mailbox in mapped memory. A layer without a miss never waits.
class NarrowExperts {
 public:
  /// What the host must know of one op of a pass.
  struct Turn {
    int bank;
    int rows;
    int used;
  };

  NarrowExperts(Products& products, const SlotTable& slots, ExpertHost& host, std::chrono::nanoseconds patience);

  /// Before each pass, while the card is idle.
  void reset_mailbox();

  /// Enqueues the op and appends its turn. Unless `recording`, it serves the misses itself and no kernel spins.
  /// `routing` may be absent; otherwise the op's routes are made first. A miss is skipped unless it is among the best
  /// `needed_ranks` of some row.
  void launch(const Experts& op, const Routing* routing, std::vector<Turn>& turns, bool recording, int needed_ranks);
  /// Serves misses until the queue is idle, and calls `between` when it sees that the card has finished a turn. Throws
  /// if the card gave up waiting.
  void serve(std::span<const Turn> turns, const std::function<void(bool last)>& between);
  /// Tells the host the routes and the pulls of a finished pass.
  void report(std::span<const Turn> turns);
  /// Of such a pass: what its ops did not have to read, because rows shared an expert.
  std::size_t spared_bytes(std::span<const Turn> turns) const;

 private:
  void serve_posted(std::span<const Turn> turns);

  Products& products_;
  const SlotTable& slots_;
  ExpertHost& host_;
  Mailbox mailbox_;
  std::vector<Miss> misses_;
};

}  // namespace varve::gpu
