#pragma once

// What the card does about experts that it lacks: it pulls some over the link and hands the rest to the host.

#include "gpu/kernels/experts.h"
#include "gpu/kernels/vectors.h"

namespace varve::gpu {

struct PlanningShared {
  int32_t missed[kMaxPairs];  // the expert of each pair that is a miss, else -1
  int32_t firsts_in_warp[kMaxPairs / kWarpLanes];
  MissPlan plan;
};
static_assert(kMaxPairs <= kMatvecThreads && sizeof(PlanningShared) <= sizeof(MatvecShared<1>));

/// A whole block works it out, and every block that does so gets the same plan.
VARVE_DEVICE const MissPlan& plan_misses(const NarrowExpertsArgs& args) {
  PlanningShared& shared = *shared_memory<PlanningShared>();
  const int pair = thread_index(), pairs = args.routed_pairs();
  const Landings* landings = args.landings;
  const int room = landings ? landings->count : 0;
  const float link_share = landings ? landings->link_share : 0;
  int expert = -1;
  if (pair < pairs) {
    expert = args.op.routes[pair].expert;
    if (args.slots[expert] != nullptr) expert = -1;
    shared.missed[pair] = expert;
  }
  if (pair < kMaxRows) shared.plan.for_host[pair] = 0;
  block_barrier();

  bool first = expert >= 0;
  const int row_start = pair / args.op.used * args.op.used;
  for (int earlier = 0; first && earlier < row_start; ++earlier) first = shared.missed[earlier] != expert;
  const uint32_t firsts = ballot(first);
  if (lane_index() == 0 && pair < kMaxPairs) shared.firsts_in_warp[warp_index()] = popcount(firsts);
  block_barrier();

  int distinct = 0, rank = popcount(firsts & ((1u << lane_index()) - 1));
  VARVE_UNROLL
  for (int warp = 0; warp < kMaxPairs / kWarpLanes; ++warp) {
    distinct += shared.firsts_in_warp[warp];
    if (warp < warp_index()) rank += shared.firsts_in_warp[warp];
  }
  // The most that the link delivers before the host would have got round to the last of them.
  const int pulls = minimum(minimum(room, distinct), static_cast<int>(static_cast<float>(distinct + 1) * link_share));
  if (first && rank < pulls) shared.plan.pulled[rank] = expert;
  if (pair == 0) shared.plan.pulls = pulls;
  block_barrier();

  for (int i = 0; i < pulls; ++i) {
    if (shared.plan.pulled[i] == expert) expert = -1;
  }
  if (expert >= 0) atomic_add(&shared.plan.for_host[pair / args.op.used], 1 << (pair - row_start));
  block_barrier();
  return shared.plan;
}

/// Tells later launches the plan, and the host the routes too and, if it has work, the inputs.
VARVE_DEVICE void post(const NarrowExpertsArgs& args, const MissPlan& plan) {
  const Experts& op = args.op;
  const Mailbox& mailbox = args.mailbox;
  if (const int word = thread_index(); word < static_cast<int>(sizeof(MissPlan) / sizeof(int32_t))) {
    const int32_t value = reinterpret_cast<const int32_t*>(&plan)[word];
    reinterpret_cast<int32_t*>(args.plan)[word] = reinterpret_cast<int32_t*>(&mailbox.notice->plan)[word] = value;
  }
  if (thread_index() < args.routed_pairs()) mailbox.notice->routes[thread_index()] = op.routes[thread_index()];

  const int width = op.bank.shape.gate.columns;
  bool any = false;
  for (int row = 0; row < op.rows; ++row) {
    if (plan.for_host[row] == 0) continue;
    any = true;
    for (int i = row * width + 4 * thread_index(); i < (row + 1) * width; i += 4 * kMatvecThreads) {
      store4(mailbox.inputs + i, load4(op.input + i));
    }
  }
  if (!any) return;
  system_fence();
  block_barrier();
  if (thread_index() == 0) store_to_host(&mailbox.flags->posted, mailbox.turn);
}

/// One of `blocks` blocks' share of copying gate and up, or down, of each pulled expert from its bank.
VARVE_DEVICE void pull(const NarrowExpertsArgs& args, const MissPlan& plan, bool down, int block, int blocks) {
  const FeedForward& shape = args.op.bank.shape;
  const int split = static_cast<int>((shape.gate.bytes() + shape.up.bytes()) / sizeof(Words4));
  const int end = down ? static_cast<int>(shape.record_bytes() / sizeof(Words4)) : split;
  const int stride = blocks * kMatvecThreads;
  for (int i = 0; i < plan.pulls; ++i) {
    const auto* from = reinterpret_cast<const Words4*>(args.op.bank.record(plan.pulled[i]));
    Words4* to = as_global(reinterpret_cast<Words4*>(args.landings->slots[i]));
    for (int word = (down ? split : 0) + block * kMatvecThreads + thread_index(); word < end; word += 2 * stride) {
      const bool both = word + stride < end;
      const Words4 one = load_once(from + word);
      if (both) to[word + stride] = load_once(from + word + stride);
      to[word] = one;
    }
  }
}

}  // namespace varve::gpu
