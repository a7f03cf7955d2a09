#pragma once

#include <array>
#include <atomic>

namespace varve::testing {

struct StubCard {
  const char* name = "Stub Radeon";
  const char* target = "gfx1100";
  bool integrated = false;
  int mib = 1024;
};

/// What the stub HIP runtime reports. Its function `stub_machine` gives the address, and a test may change it while no
/// card is open.
struct StubMachine {
  int version = 70125424;
  int card_count = 1;
  std::array<StubCard, 2> cards = {};
  bool moves_pinned = false;          // pinned memory has another address on the card
  const char* lost_kernel = nullptr;  // its launches do nothing
  const void* sound_image = nullptr;  // unless it was taken from this code object
  bool loses_recorded = false;        // launches in graphs do nothing
  /// Once it is true, at any time, all work fails as it does after a kernel's fault.
  const std::atomic<bool>* faulted = nullptr;
  bool hung = false;  // no query finds it ready, and every other call to it waits for ever; may be set while it is open

  int held = 0;  // allocations, pins, streams, events, graphs and modules
  int launches = 0;
  int graph_launches = 0;
};

}  // namespace varve::testing
