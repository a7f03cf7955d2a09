#pragma once

// What passes between the card and the host about a narrow batch's misses.

#include "ops/experts.h"
#include "ops/pull_share.h"

namespace varve::gpu {

/// Of a narrow batch. A "pair" is a row and one of its routes.
inline constexpr int kMaxRows = 16;
inline constexpr int kMaxPairs = kMaxRows * kMaxExpertsUsed;
inline constexpr int kMaxPulls = 12;

/// The card and the host number the expert ops of a pass from 1; these are the last that each side has reached.
/// Each flag has one writer and a cache line of its own.
struct MailboxFlags {
  alignas(128) uint32_t posted;
  alignas(128) uint32_t served;
  alignas(128) uint32_t summed;
  alignas(128) uint32_t abandoned;  // the card's patience ran out
};

/// Where a bank's misses may be pulled to, and how many should be.
struct Landings {
  uint8_t* slots[kMaxPulls];
  int32_t count;
  PullShare share;
};

struct alignas(16) JobCounts {
  int16_t cached;
  int16_t heavy;  // of those, and listed first
  int32_t pulled;
  int32_t pulls;     // experts
  int32_t for_host;  // likewise
};

/// What became of an op's misses. Those with the most rows are pulled, each to the landing of its index.
struct MissPlan {
  JobCounts counts;
  uint32_t for_host[kMaxRows];  // a bit for each of a row's routes
  uint32_t for_card[kMaxRows];  // a route that is in neither is skipped
  int32_t pulled[kMaxPulls];
};

/// What the card tells the host of one op. Each op of a pass has its own, since the host reads them all afterwards.
struct Notice {
  Route routes[kMaxPairs];
  MissPlan plan;
};

/// Mapped host memory, through which the card hands a narrow batch's misses to the host.
struct Mailbox {
  MailboxFlags* flags;
  Notice* notice;
  float* inputs;   // [rows, width]
  float* outputs;  // [rows, used, width]; only the host's are filled
  uint32_t turn;
  uint64_t patience_ns;
};

}  // namespace varve::gpu
