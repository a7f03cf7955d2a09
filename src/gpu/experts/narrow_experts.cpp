#include "gpu/experts/narrow_experts.h"

#include <algorithm>
#include <atomic>
#include <bitset>
#include <limits>
#include <utility>

namespace varve::gpu {
namespace {

static_assert(kMaxRows == kNarrowRows);

template <class T>
T* allocate_mapped(Driver& driver, std::size_t count) {
  return reinterpret_cast<T*>(driver.allocate_mapped(count * sizeof(T)));
}

uint32_t read_flag(uint32_t& flag) { return std::atomic_ref(flag).load(std::memory_order_acquire); }
void write_flag(uint32_t& flag, uint32_t value) { std::atomic_ref(flag).store(value, std::memory_order_release); }

}  // namespace

NarrowExperts::NarrowExperts(Products& products, const SlotTable& slots, ExpertHost& host,
                             std::chrono::nanoseconds patience)
    : products_(products), slots_(slots), host_(host) {
  Driver& driver = products.queue().driver();
  const std::size_t width = slots.banks().front().shape.down.rows;
  mailbox_ = {.flags = allocate_mapped<MailboxFlags>(driver, 1),
              .notice = allocate_mapped<Notice>(driver, slots.banks().size()),
              .inputs = allocate_mapped<float>(driver, kNarrowRows * width),
              .outputs = allocate_mapped<float>(driver, kMaxPairs * width),
              .patience_ns = static_cast<uint64_t>(patience.count())};
}

void NarrowExperts::reset_mailbox() { *mailbox_.flags = {}; }

void NarrowExperts::launch(const Experts& op, const Routing* routing, std::vector<Turn>& turns, bool recording,
                           int needed_ranks) {
  require(turns.size() < slots_.banks().size(), "a pass has no more expert ops than there are banks");
  Queue& queue = products_.queue();
  const Arena::Scope scope(queue.scratch());

  // A second use of a bank would overwrite what the first has pulled.
  const bool may_pull = std::ranges::count(turns, op.bank.index, &Turn::bank) == 0;
  Mailbox mailbox = mailbox_;
  mailbox.notice += turns.size();
  turns.push_back({op.bank.index, op.rows, op.used});
  mailbox.turn = static_cast<uint32_t>(turns.size());

  ExpertProducts products(products_, op, routing,
                          {slots_.slots_on_card(op.bank.index),
                           may_pull ? slots_.landings_on_card(op.bank.index) : nullptr, mailbox, needed_ranks});
  if (!recording && !queue.measuring()) {
    queue.driver().synchronize(queue.stream());
    serve_posted(turns);
  }
  products.finish();
}

void NarrowExperts::serve_posted(std::span<const Turn> turns) {
  MailboxFlags& flags = *mailbox_.flags;
  const uint32_t posted = read_flag(flags.posted);
  if (posted <= flags.served) return;

  const Turn& turn = turns[posted - 1];
  const Notice& notice = mailbox_.notice[posted - 1];
  const ExpertBank& bank = slots_.banks()[turn.bank];
  const std::size_t width = bank.shape.down.rows;
  misses_.clear();
  for (int pair = 0; pair < turn.rows * turn.used; ++pair) {
    const int row = pair / turn.used;
    if ((notice.plan.for_host[row] >> (pair % turn.used) & 1) == 0) continue;
    misses_.push_back({notice.routes[pair].expert, mailbox_.inputs + row * width, mailbox_.outputs + pair * width});
  }
  std::ranges::sort(misses_, {}, &Miss::expert);
  host_.compute(bank, misses_);
  write_flag(flags.served, posted);
}

void NarrowExperts::serve(std::span<const Turn> turns, const std::function<void(bool last)>& between) {
  constexpr int kPollsPerLull = 2048;  // a lull, or asking the driver, takes far longer than looking at the flags
  Queue& queue = products_.queue();
  uint32_t summed = 0;
  const auto poll = [&] {
    serve_posted(turns);
    const uint32_t latest = read_flag(mailbox_.flags->summed);
    if (std::exchange(summed, latest) != latest) between(latest == turns.size());
  };
  try {
    queue.driver().synchronize_doing(queue.stream(), [this, &poll] {
      for (int i = 0; i < kPollsPerLull; ++i) poll();
      host_.use_lull();
    });
    poll();
  } catch (...) {
    write_flag(mailbox_.flags->served, std::numeric_limits<uint32_t>::max());  // lets the card run to the end
    throw;
  }
  if (read_flag(mailbox_.flags->abandoned) != 0) {
    fail(
        "the GPU waited over {} ms for the CPU's experts and gave up; is the machine swapping or overloaded, or its "
        "disk stalled?",
        mailbox_.patience_ns / 1'000'000);
  }
}

void NarrowExperts::report(std::span<const Turn> turns) {
  for (std::size_t i = 0; i < turns.size(); ++i) {
    const Turn& turn = turns[i];
    const Notice& notice = mailbox_.notice[i];
    host_.observe(turn.bank, std::span(notice.routes, static_cast<std::size_t>(turn.rows) * turn.used), turn.used);
    for (int pull = 0; pull < notice.plan.counts.pulls; ++pull) {
      host_.pulled(turn.bank, notice.plan.pulled[pull], slots_.landings(turn.bank).slots[pull]);
    }
  }
}

std::size_t NarrowExperts::spared_bytes(std::span<const Turn> turns) const {
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < turns.size(); ++i) {
    const ExpertBank& bank = slots_.banks()[turns[i].bank];
    const int pairs = turns[i].rows * turns[i].used;
    std::bitset<kMaxExperts> used;
    for (const Route& route : std::span(mailbox_.notice[i].routes, pairs)) used.set(route.expert);
    bytes += (std::min(pairs, bank.experts) - used.count()) * bank.shape.record_bytes();
  }
  return bytes;
}

}  // namespace varve::gpu
