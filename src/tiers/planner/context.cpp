// What the devices hold beside weights. Each step takes what it likes of the rooms, as far as the tightest allows, but
// leaves the least that the later ones need.

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "tiers/planner/planning.h"
#include "tiers/planner/prediction.h"

namespace varve {
namespace {

constexpr int kUsualParallel = 4;
constexpr int kMostCpuCheckpoints = 32;
/// Below this, a card reads the end of a context so slowly that a coarser or shorter one is the lesser loss.
constexpr int kFairChunk = 2048;
constexpr int kCpuChunk = 512;
constexpr int kResidentChunk = 4096;
constexpr int kLargestChunk = 32768;
/// Cards idle while a pass fills and drains the pipeline, but nothing interrupts a pass.
constexpr int kChunksPerPass = 8;
constexpr int kLargestPass = 65536;

class ContextFitter {
 public:
  explicit ContextFitter(Planning& planning)
      : planning_(planning), options_(planning.options), plan_(planning.plan), rooms_(planning.rooms) {}

  void choose_parallel() {
    const int most_checkpoints = plan_.uses_cards() ? kMostCardCheckpoints : kMostCpuCheckpoints;
    const int extra_states = least([&](const Room& room) {
      const Bytes allowance = std::min(room.spare - planning_.least_spare_bytes(room), room.spare / 8);
      const Bytes states = allowance / std::max<Bytes>(room.layers.state_bytes, 1);
      return static_cast<int>(std::min<Bytes>(states, 2 * kUsualParallel + most_checkpoints));
    });
    const int extra_sequences = options_.parallel ? 0 : std::min(extra_states / 3, kUsualParallel - 1);
    plan_.parallel = options_.parallel.value_or(1 + extra_sequences);
    plan_.checkpoints = std::min(1 + extra_states - 2 * extra_sequences, most_checkpoints);
    for (Room& room : rooms_) {
      room.spare -= room.states_bytes(plan_.parallel, plan_.checkpoints);
      // One more than the least stays, since what is freed may not lie where it is needed.
      if (room.card != nullptr)
        room.yielding = room.states_bytes(0, std::max(2 * extra_sequences + plan_.checkpoints - 2, 0));
    }
    const Bytes state_bytes = planning_.model.whole().state_bytes;
    planning_.note("parallel", std::to_string(plan_.parallel),
                   options_.parallel  ? "as asked"
                   : state_bytes == 0 ? "a request holds no memory but its context"
                                      : message("{}each running request holds {} of recurrent state",
                                                plan_.parallel < kUsualParallel ? "memory is short, and " : "",
                                                byte_count(2 * state_bytes)));
  }

  void choose_kv() {
    const int rows = options_.chunk_rows.value_or(fair_chunk());
    const bool f16_fits = std::ranges::all_of(rooms_, [&](const Room& room) {
      return f16_bytes(room.layers) + room.workspace_bytes(rows) <= room.spare + room.yielding;
    });
    plan_.int8_kv = options_.kv ? options_.kv == KvType::kInt8 : !f16_fits;
    for (Room& room : rooms_) room.int8_kv = plan_.int8_kv;
  }

  void choose_chunk() {
    const int last = options_.chunk_rows.value_or(std::min(
        chunk_beside(planning_.least_context()), std::max(chunk_beside(planning_.wanted_context()), fair_chunk())));
    int rows = options_.chunk_rows.value_or(pipelined() ? last : chunk_beside(0));
    while (rows > last && context_beside(rows) < rows) rows /= 2;
    plan_.chunk_rows = rows;
    plan_.pass_rows = pipelined() ? rows * std::clamp(kLargestPass / rows, 1, kChunksPerPass) : rows;

    std::string value = message("{} tokens", rows);
    for (int step = 0; rows >> step > last; ++step) {
      plan_.chunk_steps.contexts.at(step) = context_beside(rows >> step);
      value += message(", {} past {}", rows >> (step + 1), plan_.chunk_steps.contexts.at(step));
    }
    planning_.note("prompt chunk", value, reason_for_chunk(rows));
    for (Room& room : rooms_) room.spare -= room.workspace_bytes(last);
  }

  void choose_context() {
    const int own = planning_.model.context_length;
    const int fitting =
        std::min(least([](const Room& room) { return room.tokens_in(room.spare + room.yielding); }), own);
    plan_.context = options_.context.value_or(fitting == own ? own : fitting / kShortestContext * kShortestContext);
    planning_.note("context", message("{} tokens", plan_.context),
                   options_.context ? "as asked"
                   : fitting == own ? (options_.yarn ? "the model's own, stretched by --yarn" : "the model's own")
                                    : message("memory does not hold the model's own {}", own));
    std::string reason = message("taken as it is used: {} for a whole context",
                                 byte_count(Room::pages_for(plan_.context) * plan_.total(&StagePlan::page_bytes)));
    if (plan_.int8_kv && !options_.kv) {
      reason += message("; as f16, {} tokens would need {}, which does not fit. --kv f16 shortens the context instead",
                        planning_.wanted_context(), byte_count(f16_bytes(planning_.model.whole())));
    }
    planning_.note("kv cache", plan_.int8_kv ? "int8" : "f16", reason);
    if (plan_.context > own) {
      plan_.warnings.push_back(
          message("the model may make little sense past {} tokens; --yarn stretches its positions further", own));
    }
  }

  void record_sizes() {
    for (std::size_t s = 0; s < rooms_.size(); ++s) {
      plan_.stages[s].workspace_bytes = rooms_[s].workspace_bytes(plan_.chunk_rows);
      plan_.stages[s].state_bytes = rooms_[s].layers.state_bytes;
      plan_.stages[s].page_bytes = rooms_[s].page_bytes();
    }
  }

 private:
  /// Not with layers on the CPU, where a pass of several chunks would hold up other requests for minutes.
  bool pipelined() const { return rooms_.size() > 1 && plan_.on_cards(); }

  template <class Allowed>
  int least(const Allowed& allowed_by) const {
    int least = INT32_MAX;
    for (const Room& room : rooms_) least = std::min(least, allowed_by(room));
    return least;
  }

  Bytes f16_bytes(const Footprint& layers) const {
    return Room::pages_for(planning_.wanted_context()) * layers.kv_page_bytes;
  }

  bool hides_links(int rows) const {
    constexpr double kMargin = 1.1;
    return std::ranges::all_of(rooms_, [&](const Room& room) {
      return chunk_link_seconds(room, rows) * kMargin <= chunk_arithmetic_seconds(room, rows);
    });
  }

  int ideal_chunk() const {
    if (!plan_.on_cards()) return kCpuChunk;
    int rows = kResidentChunk;
    const auto doubling_pays = [&] {
      if (!pipelined()) return !hides_links(rows);
      return prompt_seconds(rooms_, kLongPromptTokens, 2 * rows) < prompt_seconds(rooms_, kLongPromptTokens, rows);
    };
    while (rows < kLargestChunk && doubling_pays()) rows *= 2;
    return rows;
  }

  /// The largest whose workspace leaves room for `tokens`, and a third of what there is.
  int chunk_beside(int tokens) const {
    return least([&, ideal = ideal_chunk()](const Room& room) {
      const Bytes allowance =
          std::min(left_of(room.spare, left_of(room.kv_bytes(tokens), room.yielding)), room.spare / 3 * 2);
      int rows = ideal;
      while (rows > kSmallestChunk && room.workspace_bytes(rows) > allowance) rows /= 2;
      return rows;
    });
  }
  int fair_chunk() const { return std::min(kFairChunk, chunk_beside(0)); }

  int context_beside(int rows) const {
    return least([&](const Room& room) {
      return room.tokens_in(less_margin(room.spare - room.workspace_bytes(rows), kSlackBytes)) / kSmallestChunk *
             kSmallestChunk;
    });
  }

  std::string reason_for_chunk(int rows) const {
    if (options_.chunk_rows) return "as asked";
    if (rows < ideal_chunk()) return "a larger one would leave too little memory for the context";
    if (pipelined()) return message("up to {} follow each other through the cards", plan_.pass_rows / rows);
    const Room& room = rooms_.front();
    if (room.card == nullptr || room.layers.expert_bytes <= room.spare / 2) return "a larger one would be no faster";
    if (room.beyond_ram > left_of(room.spare, room.workspace_bytes(rows))) return "each reads the experts on disk once";
    return message("{} the experts' pass over a link of {:.0f} GB/s; it borrows about {} from them",
                   hides_links(rows) ? "enough to hide" : "the largest, to spread",
                   static_cast<double>(room.card->link_bytes) / 1e9, byte_count(room.workspace_bytes(rows)));
  }

  Planning& planning_;
  const PlanOptions& options_;
  Plan& plan_;
  std::vector<Room>& rooms_;
};

}  // namespace

void fit_context(Planning& planning) {
  ContextFitter fitter(planning);
  fitter.choose_parallel();
  fitter.choose_kv();
  fitter.choose_chunk();
  fitter.record_sizes();
  fitter.choose_context();
}

}  // namespace varve
