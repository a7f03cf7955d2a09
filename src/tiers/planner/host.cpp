// The processor's threads, and what RAM holds.

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "tiers/planner/planning.h"

namespace varve {
namespace {

constexpr int kMostThreads = 32;
constexpr int kFewestPerformanceCores = 4;
constexpr int kMostCheckpoints = 256;
constexpr Bytes kMostParkingBytes = 16384 * kMiB;

/// `spare_ram` is what the experts leave.
void choose_prefix_cache(Planning& planning, Bytes spare_ram) {
  Plan& plan = planning.plan;
  PrefixCachePlan& cache = plan.prefix_cache;
  const Bytes state_bytes = plan.total(&StagePlan::state_bytes), page_bytes = plan.total(&StagePlan::page_bytes);
  // The other half is left to the file cache, which n-gram rows are read through.
  if (plan.uses_cards()) cache.ram_bytes = std::min(spare_ram / 2, kMostParkingBytes);
  const Bytes parked_states = cache.ram_bytes / std::max<Bytes>(state_bytes, 1);
  // Two are the least that serve a chat: before its last reply, and after.
  cache.checkpoints = static_cast<int>(std::clamp<Bytes>(plan.checkpoints + parked_states, 2, kMostCheckpoints));
  cache.state_tokens =
      static_cast<int>(std::min<Bytes>(state_bytes * kPageTokens / std::max<Bytes>(page_bytes, 1), plan.context));
  if (!plan.uses_cards()) {
    cache.idle_bytes = plan.total(&StagePlan::device_bytes);
    return planning.note("prompt cache", message("{} checkpoints", cache.checkpoints),
                         "they give way to running requests");
  }

  const auto conversation_in = [&](const Room& room) {
    return room.kv_bytes(plan.context) + room.states_bytes(0, std::max(plan.checkpoints, 2));
  };
  Bytes conversation = 0;
  for (const Room& room : planning.rooms) conversation += conversation_in(room);
  for (std::size_t s = 0; s < plan.stages.size(); ++s) {
    const Room& room = planning.rooms[s];
    const double share = static_cast<double>(conversation_in(room)) / static_cast<double>(conversation);
    plan.stages[s].parking_bytes = static_cast<Bytes>(share * static_cast<double>(cache.ram_bytes));
    plan.stages[s].ready_bytes = room.states_bytes(0, kMostCardCheckpoints);
  }
  // However short RAM is, a side request must not cost the one long conversation its state.
  cache.idle_bytes = left_of(conversation, cache.ram_bytes);
  planning.note("prompt cache", message("up to {} of RAM", byte_count(cache.ram_bytes)),
                cache.idle_bytes > 0
                    ? message("when that is full, up to {} stays on the card", byte_count(cache.idle_bytes))
                : plan.total(&StagePlan::expert_ram_bytes) > 0 ? "idle conversations leave the card to the experts"
                                                               : "idle conversations leave the card to those that run");
  if (StagePlan& first = plan.stages.front(); !first.card) {  // its part of a checkpoint is in RAM already
    first.device_bytes += std::exchange(first.parking_bytes, 0);
    cache.idle_bytes += first.device_bytes - planning.rooms.front().layers.dense_bytes;
  }
}

}  // namespace

void choose_threads(Planning& planning) {
  const Machine& machine = planning.machine;
  Plan& plan = planning.plan;
  const bool hybrid = machine.performance_cores < machine.cores && machine.performance_cores >= kFewestPerformanceCores;
  const int cores = hybrid ? machine.performance_cores : machine.cores;
  plan.threads = planning.options.threads.value_or(std::min(cores, kMostThreads));
  planning.note("threads", std::to_string(plan.threads),
                planning.options.threads ? "as asked"
                : cores > kMostThreads   ? "memory cannot feed more"
                : hybrid                 ? "one for each performance core; they would wait for the others"
                                         : "one for each core that this process may use");
  if (!machine.avx2) plan.warnings.emplace_back("this processor lacks AVX2, so its share of the work will be slow");
  if (plan.threads > machine.cores) {
    plan.warnings.push_back(
        message("{} threads on {} cores will be slower than fewer; leave out --threads", plan.threads, machine.cores));
  }
}

void note_core_sharing(Planning& planning) {
  const bool needs_workers = !planning.plan.on_cards() || planning.model.whole().expert_bytes > 0;
  planning.note("cores", needs_workers ? "an equal share" : "one for each card",
                message("while another Varve server works too, each keeps to cores of its own{}",
                        needs_workers ? "" : "; this model needs no workers"));
}

void choose_host_memory(Planning& planning) {
  note_expert_ram(planning);
  const StagePlan& first = planning.plan.stages.front();
  const Bytes taken = planning.plan.total(&StagePlan::expert_ram_bytes) + (first.card ? 0 : first.device_bytes);
  choose_prefix_cache(planning, left_of(ram_budget(planning.machine, planning.options), taken));
}

}  // namespace varve
