#include "gpu/experts/narrow_experts.h"

#include <algorithm>
#include <atomic>
#include <limits>

namespace varve::gpu {
namespace {

constexpr std::size_t kTurnRoutes = std::size_t{kNarrowRows} * kMaxExpertsUsed;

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
              .routes = allocate_mapped<Route>(driver, slots.banks().size() * kTurnRoutes),
              .inputs = allocate_mapped<float>(driver, kNarrowRows * width),
              .outputs = allocate_mapped<float>(driver, kTurnRoutes * width),
              .patience_ns = static_cast<uint64_t>(patience.count())};
}

void NarrowExperts::reset_mailbox() { *mailbox_.flags = {}; }

std::span<Route> NarrowExperts::routes(std::size_t turn) const {
  return {mailbox_.routes + turn * kTurnRoutes, kTurnRoutes};
}

NarrowExpertsArgs::Step NarrowExperts::step(const FeedForward& net, bool down, int jobs) const {
  const Matrix& first = down ? net.down : net.gate;
  const int shift = products_.tile_shift(jobs * first.tiles() * (down ? 1 : 2));
  return {{products_.weights(first), products_.weights(net.up)}, shift, Products::blocks(first, shift)};
}

void NarrowExperts::launch(const Experts& op, std::vector<Turn>& turns, bool recording) {
  require(turns.size() < slots_.banks().size(), "a pass has no more expert ops than there are banks");
  Queue& queue = products_.queue();
  Arena& scratch = queue.scratch();
  const Arena::Scope scope(scratch);

  NarrowExpertsArgs args{.op = op, .slots = slots_.on_card(op.bank.index), .mailbox = mailbox_};
  args.mailbox.routes = routes(turns.size()).data();
  turns.push_back({op.bank.index, op.rows, op.used});
  args.mailbox.turn = static_cast<uint32_t>(turns.size());

  const std::size_t pairs = args.routed_pairs() + op.rows;
  args.hidden_stride = std::max(op.bank.shape.gate.rows, op.shared.gate.rows);
  args.misses = scratch.take<uint32_t>(op.rows);
  args.hidden = scratch.take<float>(pairs * 2 * args.hidden_stride);
  args.outputs = scratch.take<float>(pairs * op.shared.down.rows);

  const int jobs = args.routed_pairs() + Products::row_groups(op.rows);
  for (const bool down : {false, true}) {
    args.down = down ? 1 : 0;
    args.routed = step(op.bank.shape.as_offsets(), down, jobs);
    args.shared = step(op.shared, down, jobs);
    const int blocks = std::max(args.routed.blocks, args.shared.blocks) * (down ? 1 : 2);
    products_.matvec(kExpertProduct, op.rows, {blocks, 1 + jobs}, args);
  }
  if (!recording && !queue.measuring()) {
    queue.driver().synchronize(queue.stream());
    serve_posted(turns);
  }
  queue.launch(kSumNarrowExperts, {op.rows}, 0, args);
}

void NarrowExperts::serve_posted(std::span<const Turn> turns) {
  MailboxFlags& flags = *mailbox_.flags;
  const uint32_t posted = read_flag(flags.posted);
  if (posted <= flags.served) return;

  const Turn& turn = turns[posted - 1];
  const ExpertBank& bank = slots_.banks()[turn.bank];
  const std::size_t width = bank.shape.down.rows;
  misses_.clear();
  for (int pair = 0; pair < turn.rows * turn.used; ++pair) {
    const int expert = routes(posted - 1)[pair].expert;
    if (slots_.slot(turn.bank, expert) != nullptr) continue;
    misses_.push_back({expert, mailbox_.inputs + pair / turn.used * width, mailbox_.outputs + pair * width});
  }
  std::ranges::sort(misses_, {}, &Miss::expert);
  host_.compute(bank, misses_);
  write_flag(flags.served, posted);
}

void NarrowExperts::serve(std::span<const Turn> turns) {
  constexpr int kPollsPerQuery = 2048;  // asking the driver takes far longer than looking at the flag
  Queue& queue = products_.queue();
  try {
    while (!queue.driver().idle(queue.stream())) {
      for (int i = 0; i < kPollsPerQuery; ++i) serve_posted(turns);
    }
  } catch (...) {
    write_flag(mailbox_.flags->served, std::numeric_limits<uint32_t>::max());  // lets the card run to the end
    throw;
  }
  if (read_flag(mailbox_.flags->abandoned) != 0) {
    fail("the GPU waited over {} ms for the CPU's experts and gave up; is the machine swapping or overloaded?",
         mailbox_.patience_ns / 1'000'000);
  }
}

void NarrowExperts::report(std::span<const Turn> turns) {
  for (std::size_t i = 0; i < turns.size(); ++i) {
    const Turn& turn = turns[i];
    host_.observe(turn.bank, routes(i).first(static_cast<std::size_t>(turn.rows) * turn.used), turn.used);
  }
}

}  // namespace varve::gpu
