#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "ops/device.h"
#include "ops/pull_share.h"

namespace varve {

/// A row's use of an expert that is not on the card.
struct Miss {
  std::int32_t expert;
  const float* input;  // [width]
  float* out;          // [width]: F_expert(input), not weighted
};

/// Where an expert that a wide pass streams is to stay.
struct Placement {
  int expert;
  std::uint8_t* slot;
};

/// The host's side of an accelerator's experts. It is called from inside `run`, on that thread, and calls back only
/// where that is said.
class ExpertHost {
 public:
  virtual ~ExpertHost() = default;

  /// The card waits for this, so every microsecond counts. `misses` is sorted by expert.
  virtual void compute(const ExpertBank& bank, std::span<const Miss> misses) = 0;
  /// The same in a wide pass, whose own thread has a `chore` to do first. Other threads may begin without it.
  virtual void compute_beside(const ExpertBank& bank, std::span<const Miss> misses,
                              const std::function<void()>& chore) {
    chore();
    compute(bank, misses);
  }
  /// Reports a layer's routes, [rows, used], once a pass.
  virtual void observe(int bank, std::span<const Route> routes, int used) = 0;
  /// After that: the card pulled this expert to one of the bank's landings, where it still is.
  virtual void pulled(int /*bank*/, int /*expert*/, const std::uint8_t* /*landing*/) {}
  /// The bank's experts, those first that a wide pass is likeliest to use. The card may send for them before it knows.
  virtual std::vector<int> likeliest(int /*bank*/) { return {}; }
  /// The link's rate over the sum of its own and the host's. At 1, a wide pass leaves the host nothing to compute.
  virtual float link_share() { return 1; }
  /// After `observe` in a wide pass: which of the bank's experts that cross the link anyway are to stay on the card.
  /// It may call back `set_slot`, to withdraw others of that bank. The card fills and publishes the slots.
  virtual std::vector<Placement> keep_streamed(int /*bank*/, std::span<const int> /*experts*/) { return {}; }
  /// Called again and again while the card runs a recorded pass and needs nothing. It returns within a few
  /// microseconds. It may call back `copy_in_background` and `landed`.
  virtual void use_lull() {}
};

/// Background copies are numbered from 1 and land in order.
using CopyTicket = std::uint64_t;

/// A device with memory of its own, which may hold only some of the experts. It brings some of the
/// others over the link, to landings in a narrow pass and to its scratch memory in a wide one, and the host computes
/// the rest. Everything here is called between passes.
class Accelerator : public Device {
 public:
  virtual std::size_t free_bytes() const = 0;
  /// Memory that lasts as long as the device. Throws if there is not enough.
  virtual std::span<std::uint8_t> reserve(std::size_t bytes) = 0;

  /// Lets the card read host memory at the link's full speed. False if the system refuses; copies still work then.
  /// A copy must not straddle two pinned ranges. Unlike the rest, these two may be called from any thread.
  virtual bool pin(std::span<const std::uint8_t> memory) = 0;
  virtual void unpin(std::span<const std::uint8_t> memory) = 0;

  /// Called once, before any pass with experts; no expert has a slot yet. `banks[i].index` is i.
  virtual void attach(std::span<const ExpertBank> banks, ExpertHost& host) = 0;
  /// From the next pass on, the expert is read at `record` on the card; null makes it a miss.
  virtual void set_slot(int bank, int expert, const std::uint8_t* record) = 0;

  /// Offers free slots to which narrow passes may pull misses of a pinned bank, in place of any offered before.
  virtual void offer_landings(int bank, std::span<std::uint8_t* const> slots, PullShare share) = 0;

  /// Lets attention read stubs (page_stub.h), through this memory on the card; empty once there are none, which cannot
  /// fail. There are always equally many parts, and a sequence's page i may be a stub only if there is a part i.
  virtual void use_hot_parts(std::span<std::uint8_t* const> parts) = 0;

  /// Copies from host to card beside later passes, without delaying them.
  virtual CopyTicket copy_in_background(std::uint8_t* to, const std::uint8_t* from, std::size_t bytes) = 0;
  /// The last copy known to have landed.
  virtual CopyTicket landed() = 0;
  virtual void await(CopyTicket ticket) = 0;

  /// Copies the other way, likewise. Neither end may change until `finish_downloads` returns.
  virtual void download_in_background(std::uint8_t* to, const std::uint8_t* from, std::size_t bytes) = 0;
  virtual void finish_downloads() = 0;
};

}  // namespace varve
