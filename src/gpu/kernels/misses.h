#pragma once

// What the card does about experts that it lacks: it pulls some over the link and hands the rest to the host.

#include "gpu/kernels/link_limit.h"
#include "gpu/kernels/narrow_experts.h"
#include "gpu/kernels/vectors.h"

namespace varve::gpu {

/// Tells the host the plan and the routes and, if it has work, the inputs.
VARVE_DEVICE void post(const NarrowExpertsArgs& args) {
  const Experts& op = args.op;
  const Mailbox& mailbox = args.mailbox;
  uint32_t rows = ballot(lane_index() < op.rows && args.plan->for_host[lane_index()] != 0);
  if (const int word = thread_index(); word < static_cast<int>(sizeof(MissPlan) / sizeof(int32_t))) {
    reinterpret_cast<int32_t*>(&mailbox.notice->plan)[word] = reinterpret_cast<const int32_t*>(args.plan)[word];
  }
  for (int pair = thread_index(); pair < args.pairs(); pair += block_threads()) {
    mailbox.notice->routes[pair] = op.routes[pair];
  }
  if (rows == 0) return;

  const int width = op.bank.shape.gate.columns, step = 4 * block_threads();
  for (; rows != 0; rows &= rows - 1) {
    const int start = first_set_bit(rows) * width;
    constexpr int kBatch = 4;
    for (int first = 4 * thread_index(); first < width; first += kBatch * step) {
      Float4 values[kBatch];
      VARVE_UNROLL
      for (int i = 0; i < kBatch; ++i) values[i] = load4(op.input + start + minimum(first + i * step, width - 4));
      VARVE_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        if (first + i * step < width) store4(mailbox.inputs + start + first + i * step, values[i]);
      }
    }
  }
  block_barrier();
  if (thread_index() == 0) store_to_host(&mailbox.flags->posted, mailbox.turn);
}

/// One thread of the card calls this: reads of one line of the host's memory take turns, a microsecond each, and hold
/// up the end of any kernel. It gives up in the end, and for the rest of the pass, so that a stalled host cannot hang
/// the card.
VARVE_DEVICE void await_host(const Mailbox& mailbox) {
  const uint64_t began = clock_ns();
  for (unsigned polls = 1; load_from_host(&mailbox.flags->served) < mailbox.turn; ++polls) {
    pause();
    if (polls % 1024 != 0) continue;
    if (load_from_host(&mailbox.flags->abandoned)) return;
    if (clock_ns() - began > mailbox.patience_ns) return store_to_host(&mailbox.flags->abandoned, 1);
  }
}

/// One of `blocks` blocks' share of copying gate and up, or down, of each pulled expert from its bank.
VARVE_DEVICE void pull(const ExpertProductArgs& args, bool down, int block, int blocks) {
  constexpr int kBatch = 2;  // more would only queue, ahead of what the host is waiting for
  const FeedForward& shape = args.op.bank.shape;
  const int split = static_cast<int>((shape.gate.bytes() + shape.up.bytes()) / sizeof(Words4));
  const int begin = down ? split : 0, end = down ? static_cast<int>(shape.record_bytes() / sizeof(Words4)) : split;
  const int stride = blocks * block_threads(), pulls = args.plan->counts.pulls;
  const uint64_t began = args.link_limit != nullptr ? clock_ns() : 0;
  for (int i = 0; i < pulls; ++i) {
    const auto* from = reinterpret_cast<const Words4*>(args.op.bank.record(args.plan->pulled[i]));
    Words4* to = as_global(reinterpret_cast<Words4*>(args.landings->slots[i]));
    for (int first = begin + block * block_threads() + thread_index(); first < end; first += kBatch * stride) {
      Words4 words[kBatch];
      VARVE_UNROLL
      for (int j = 0; j < kBatch; ++j) {
        if (first + j * stride < end) words[j] = load_once(from + first + j * stride);
      }
      VARVE_UNROLL
      for (int j = 0; j < kBatch; ++j) {
        if (first + j * stride < end) to[first + j * stride] = words[j];
      }
    }
  }
  if (block == 0 && thread_index() == 0 && pulls > 0) {
    hold_link(args.link_limit, sizeof(Words4) * pulls * (end - begin), began);
  }
}

}  // namespace varve::gpu
