#include "tiers/plan.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "ops/device.h"
#include "tiers/streaming_trade.h"

namespace varve {
namespace {

using Bytes = std::uint64_t;

constexpr Bytes kMiB = Bytes{1} << 20;

/// VRAM for the graphs that the driver records, and its own growth.
constexpr Bytes kDriverBytes = 320 * kMiB;
/// If more VRAM than this is in use, it is not all our driver context, and the card's other users get room to grow.
constexpr Bytes kLoneContextBytes = 900 * kMiB;
constexpr Bytes kDesktopBytes = 384 * kMiB;
/// RAM for the tokenizer, requests, logits, the card's driver and the file cache.
constexpr Bytes kProcessBytes = 1024 * kMiB;
constexpr Bytes kMostParkingBytes = 16384 * kMiB;
constexpr Bytes kSlackBytes = 256 * kMiB;

constexpr int kMostThreads = 32;
constexpr int kFewestPerformanceCores = 4;
constexpr int kUsualParallel = 4;
constexpr int kMostCardCheckpoints = 8;
constexpr int kMostCpuCheckpoints = 32;
constexpr int kMostCheckpoints = 256;
constexpr int kShortestContext = 4096;
constexpr int kSmallestChunk = 256;
/// Below this, a card reads the end of a context so slowly that a coarser or shorter one is the lesser loss.
constexpr int kFairChunk = 2048;
constexpr int kCpuChunk = 512;
constexpr int kResidentChunk = 4096;
constexpr int kLargestChunk = 32768;

/// What a limit in GiB leaves of `bytes`.
Bytes capped(Bytes bytes, std::optional<double> gib) {
  return gib ? static_cast<Bytes>(std::clamp(std::ldexp(*gib, 30), 0.0, static_cast<double>(bytes))) : bytes;
}

/// A margin shrinks with a very small budget, which only a very small model can use.
Bytes less_margin(Bytes bytes, Bytes margin) { return bytes - std::min(margin, bytes / 8); }
/// The margin of a budget that leaves `bytes`.
Bytes margin_beside(Bytes bytes, Bytes margin) { return std::min(margin, ceil_div<Bytes>(bytes, 7)); }

bool has_other_users(const Card& card) { return card.total_bytes > card.free_bytes + kLoneContextBytes; }

class Planner {
 public:
  Planner(const Machine& machine, const ModelNeeds& model, const PlanOptions& options)
      : machine_(machine), model_(model), options_(options) {
    plan_.int8_kv = options.kv != KvType::kF16;  // until choose_kv(), the least that may do
  }

  Plan make() && {
    choose_device();
    note_simulation();
    note_shortcuts();
    choose_threads();
    check_ram();
    spare_ = (plan_.card ? vram_budget(card()) : ram_budget() - model_.expert_bytes) - model_.dense_bytes;
    choose_parallel();
    choose_kv();
    choose_chunk();
    choose_context();
    choose_memory();
    choose_prefix_cache();
    choose_kv_streaming();
    return std::move(plan_);
  }

 private:
  const Card& card() const { return machine_.cards[*plan_.card]; }

  void note(std::string subject, std::string value, std::string reason) {
    plan_.choices.push_back({std::move(subject), std::move(value), std::move(reason)});
  }

  bool shares(const Card& card) const { return has_other_users(card) && !options_.vram_gib; }
  Bytes vram_budget(const Card& card) const {
    return less_margin(capped(card.free_bytes, options_.vram_gib), kDriverBytes + (shares(card) ? kDesktopBytes : 0));
  }
  Bytes ram_budget() const {
    return less_margin(capped(machine_.available_ram_bytes, options_.ram_gib), kProcessBytes);
  }

  static Bytes pages_for(int tokens) { return ceil_div<Bytes>(tokens, kPageTokens); }
  Bytes page_bytes() const { return plan_.int8_kv ? model_.int8_kv_page_bytes : model_.kv_page_bytes; }
  Bytes kv_bytes(int tokens) const { return pages_for(tokens) * page_bytes(); }
  Bytes states_bytes(int parallel, int checkpoints) const {
    return (Bytes{2} * parallel + checkpoints) * model_.state_bytes;
  }
  /// A card's ops add up to three quarters to the activations, and a wide pass stages most of a layer's experts.
  Bytes workspace_bytes(int rows, bool on_card) const {
    const Bytes activations = model_.activation_bytes(rows);
    return on_card ? activations / 4 * 7 + model_.largest_bank_bytes / 4 * 3 : activations;
  }
  Bytes workspace_bytes(int rows) const { return workspace_bytes(rows, plan_.card.has_value()); }

  int wanted_context() const { return options_.context.value_or(model_.context_length); }
  int least_context() const { return options_.context.value_or(std::min(model_.context_length, kShortestContext)); }
  /// The least that will do on a device beside the weights, given the options.
  Bytes least_spare_bytes(bool on_card) const {
    return states_bytes(options_.parallel.value_or(1), 1) + kv_bytes(least_context()) +
           workspace_bytes(options_.chunk_rows.value_or(kSmallestChunk), on_card);
  }
  std::string lesser_options() const {
    return message("{}{}{}", options_.context ? "lower --context, " : "",
                   options_.kv == KvType::kF16 ? "allow --kv int8, " : "",
                   options_.parallel ? "lower --parallel, " : "");
  }

  /// Empty if the card will do.
  std::string objection_to(const Card& card) const {
    if (!card.fault.empty()) return card.fault;
    const Bytes needed = model_.dense_bytes + least_spare_bytes(true);
    if (needed <= vram_budget(card)) return "";
    return message(
        "{} has {} of VRAM to give, but the model needs {}: {} of dense weights and {} for a context of {} tokens. To "
        "use it, {}{} or choose a smaller model",
        card.name, byte_count(vram_budget(card)), byte_count(needed), byte_count(model_.dense_bytes),
        byte_count(least_spare_bytes(true)), least_context(), lesser_options(),
        options_.vram_gib ? "raise --vram-gib" : "close other programs that use the card");
  }

  void choose_device() {
    const int cards = static_cast<int>(machine_.cards.size());
    std::string reason = "as asked";
    if (options_.device.kind == DeviceChoice::Kind::kGpu) {
      const int index = options_.device.card;
      if (cards == 0) fail("there is no gpu:{}: {}. Try --device cpu", index, machine_.no_card_reason);
      if (index >= cards) fail("there is no gpu:{}: the last card is gpu:{}", index, cards - 1);
      const std::string objection = objection_to(machine_.cards[index]);
      if (!objection.empty()) fail("cannot use gpu:{}: {}", index, objection);
      plan_.card = index;
    } else if (options_.device.kind == DeviceChoice::Kind::kAuto) {
      reason = choose_best_card();
    }
    note("device", plan_.card ? message("gpu:{}, {}", *plan_.card, card().name) : "cpu, " + machine_.cpu, reason);
    if (!machine_.avx2) plan_.warnings.emplace_back("this processor lacks AVX2, so its share of the work will be slow");
  }

  /// Returns the reason.
  std::string choose_best_card() {
    if (machine_.cards.empty()) return "no card: " + machine_.no_card_reason;
    std::vector<std::string> objections;
    for (int index = 0; index < std::ssize(machine_.cards); ++index) {
      const std::string objection = objection_to(machine_.cards[index]);
      if (!objection.empty()) {
        objections.push_back(message("not using gpu:{}, so the model will be slow: {}", index, objection));
      } else if (!plan_.card || machine_.cards[index].free_bytes > card().free_bytes) {
        plan_.card = index;
      }
    }
    if (plan_.card) return machine_.cards.size() == 1 ? "the only card" : "the usable card with the most free memory";
    plan_.warnings = std::move(objections);
    return "no card can run this model";
  }

  void note_simulation() {
    const Simulation& simulation = options_.simulate;
    if (simulation == Simulation{}) return;
    note("simulating", simulation_text(simulation), "as asked: slower on purpose, for benchmarks");
    if (!plan_.card && (simulation.link_gb_per_s || simulation.no_overlap)) {
      plan_.warnings.emplace_back("--simulate's link and no-overlap do nothing without a card");
    }
  }

  void note_shortcuts() {
    for (const Shortcuts& shortcut : each_alone(options_.shortcuts)) {
      note("shortcut", name_of(shortcut),
           shortcut.skip_misses_after && !plan_.card
               ? "as asked, but without a card nothing is missed"
               : "as asked: it changes replies, and varve verify measures by how much");
    }
  }

  void choose_threads() {
    const bool hybrid =
        machine_.performance_cores < machine_.cores && machine_.performance_cores >= kFewestPerformanceCores;
    const int cores = hybrid ? machine_.performance_cores : machine_.cores;
    plan_.threads = options_.threads.value_or(std::min(cores, kMostThreads));
    note("threads", std::to_string(plan_.threads),
         options_.threads       ? "as asked"
         : cores > kMostThreads ? "memory cannot feed more"
         : hybrid               ? "one for each performance core; they would wait for the others"
                                : "one for each core that this process may use");
    if (plan_.threads > machine_.cores) {
      plan_.warnings.push_back(message("{} threads on {} cores will be slower than fewer; leave out --threads",
                                       plan_.threads, machine_.cores));
    }
  }

  void check_ram() const {
    const Bytes others = plan_.card ? 0 : model_.dense_bytes + least_spare_bytes(false);
    if (model_.expert_bytes + others <= ram_budget()) return;
    std::string parts = model_.expert_bytes == 0 ? "" : byte_count(model_.expert_bytes) + " of experts, ";
    if (!plan_.card) {
      parts += message("{} of dense weights, {} for a context of {} tokens, ", byte_count(model_.dense_bytes),
                       byte_count(least_spare_bytes(false)), least_context());
    }
    const Bytes available = capped(machine_.available_ram_bytes, options_.ram_gib);
    const Bytes margin = margin_beside(model_.expert_bytes + others, kProcessBytes);
    const bool no_card_found = options_.device.kind == DeviceChoice::Kind::kAuto && machine_.cards.empty();
    std::string remarks = no_card_found ? "\n  no card was found: " + machine_.no_card_reason : "";
    for (const std::string& warning : plan_.warnings) remarks += "\n  " + warning;
    fail(
        "not enough RAM: the model needs {} ({}and {} for the program), and {} of {} is available. To run it, {}{} "
        "or choose a smaller quantisation{}",
        byte_count(model_.expert_bytes + others + margin), parts, byte_count(margin), byte_count(available),
        byte_count(machine_.ram_bytes), plan_.card ? "" : lesser_options(),
        available < machine_.available_ram_bytes ? "raise --ram-gib" : "close other programs", remarks);
  }

  // From here on each step takes what it likes of `spare_`, but leaves the least that the later ones need.

  void choose_parallel() {
    const Bytes state = std::max<Bytes>(model_.state_bytes, 1);
    const Bytes allowance = std::min(spare_ - least_spare_bytes(plan_.card.has_value()), spare_ / 8);
    const int most_checkpoints = plan_.card ? kMostCardCheckpoints : kMostCpuCheckpoints;
    const auto extra_states =
        static_cast<int>(std::min<Bytes>(allowance / state, 2 * kUsualParallel + most_checkpoints));
    const int extra_sequences = options_.parallel ? 0 : std::min(extra_states / 3, kUsualParallel - 1);
    plan_.parallel = options_.parallel.value_or(1 + extra_sequences);
    plan_.checkpoints = std::min(1 + extra_states - 2 * extra_sequences, most_checkpoints);
    spare_ -= states_bytes(plan_.parallel, plan_.checkpoints);
    // One more than the least stays, since what is freed may not lie where it is needed.
    if (plan_.card) yielding_ = states_bytes(0, std::max(2 * extra_sequences + plan_.checkpoints - 2, 0));
    note("parallel", std::to_string(plan_.parallel),
         options_.parallel         ? "as asked"
         : model_.state_bytes == 0 ? "a request holds no memory but its context"
                                   : message("{}each running request holds {} of recurrent state",
                                             plan_.parallel < kUsualParallel ? "memory is short, and " : "",
                                             byte_count(2 * model_.state_bytes)));
  }

  bool streams_experts() const { return plan_.card && model_.expert_bytes > spare_ / 2; }
  /// A chunk costs one pass over the link of the experts that the card lacks, whatever its length.
  bool hides_link(int rows) const {
    // A weight takes two operations and about 6.4 bits. Whole prompts reach a quarter of the matrix units' rate.
    constexpr double kOperationsPerByte = 2.5, kReached = 0.25, kMargin = 1.1;
    const Bytes cached = std::min(spare_ - std::min(spare_, workspace_bytes(rows)), model_.expert_bytes);
    const double link = static_cast<double>(model_.expert_bytes - cached) / static_cast<double>(card().link_bytes);
    const double operations = kOperationsPerByte * static_cast<double>(model_.token_bytes) * rows;
    return link * kMargin <= operations / (kReached * static_cast<double>(card().matrix_operations));
  }
  int ideal_chunk() const {
    if (!plan_.card) return kCpuChunk;
    int rows = kResidentChunk;
    while (rows < kLargestChunk && !hides_link(rows)) rows *= 2;
    return rows;
  }
  /// The largest whose workspace leaves `bytes`, and a third of what there is.
  int chunk_leaving(Bytes bytes) const {
    const Bytes allowance = std::min(spare_ - std::min(spare_, bytes), spare_ / 3 * 2);
    int rows = ideal_chunk();
    while (rows > kSmallestChunk && workspace_bytes(rows) > allowance) rows /= 2;
    return rows;
  }
  int chunk_beside(int tokens) const { return chunk_leaving(kv_bytes(tokens) - std::min(kv_bytes(tokens), yielding_)); }
  int tokens_in(Bytes bytes) const {
    return static_cast<int>(std::min<Bytes>(bytes / std::max<Bytes>(page_bytes(), 1) * kPageTokens, INT32_MAX));
  }
  int fair_chunk() const { return std::min(kFairChunk, chunk_leaving(0)); }

  void choose_kv() {
    const Bytes as_f16 = pages_for(wanted_context()) * model_.kv_page_bytes;
    const bool f16_fits = as_f16 + workspace_bytes(options_.chunk_rows.value_or(fair_chunk())) <= spare_ + yielding_;
    plan_.int8_kv = options_.kv ? options_.kv == KvType::kInt8 : !f16_fits;
  }

  void choose_chunk() {
    const bool streams = streams_experts();
    const int ideal = ideal_chunk();
    const int last = options_.chunk_rows.value_or(
        std::min(chunk_beside(least_context()), std::max(chunk_beside(wanted_context()), fair_chunk())));
    const auto context_beside = [&](int rows) {
      return tokens_in(less_margin(spare_ - workspace_bytes(rows), kSlackBytes)) / kSmallestChunk * kSmallestChunk;
    };
    int rows = options_.chunk_rows.value_or(chunk_leaving(0));
    while (rows > last && context_beside(rows) < rows) rows /= 2;
    plan_.chunk_rows = rows;
    plan_.workspace_bytes = workspace_bytes(rows);

    std::string value = message("{} tokens", rows);
    for (int step = 0; rows >> step > last; ++step) {
      plan_.chunk_steps.contexts.at(step) = context_beside(rows >> step);
      value += message(", {} past {}", rows >> (step + 1), plan_.chunk_steps.contexts.at(step));
    }
    spare_ -= workspace_bytes(last);
    note("prompt chunk", value,
         options_.chunk_rows ? "as asked"
         : rows < ideal      ? "a larger one would leave too little memory for the context"
         : streams           ? message("{} the experts' pass over a link of {:.0f} GB/s; it borrows about {} from them",
                                       hides_link(rows) ? "enough to hide" : "the largest, to spread",
                                       static_cast<double>(card().link_bytes) / 1e9, byte_count(workspace_bytes(rows)))
                             : "a larger one would be no faster");
  }

  void choose_context() {
    const int fitting = std::min(tokens_in(spare_ + yielding_), model_.context_length);
    const bool own = fitting == model_.context_length;
    plan_.context = options_.context.value_or(own ? fitting : fitting / kShortestContext * kShortestContext);
    note("context", message("{} tokens", plan_.context),
         options_.context ? "as asked"
         : own            ? (options_.yarn ? "the model's own, stretched by --yarn" : "the model's own")
                          : message("memory does not hold the model's own {}", model_.context_length));
    std::string reason = message("taken as it is used: {} for a whole context", byte_count(kv_bytes(plan_.context)));
    if (plan_.int8_kv && !options_.kv) {
      reason += message("; as f16, {} tokens would need {}, which does not fit. --kv f16 shortens the context instead",
                        wanted_context(), byte_count(pages_for(wanted_context()) * model_.kv_page_bytes));
    }
    note("kv cache", plan_.int8_kv ? "int8" : "f16", reason);
    if (plan_.context > model_.context_length) {
      plan_.warnings.push_back(
          message("the model may make little sense past {} tokens; --yarn stretches its positions further",
                  model_.context_length));
    }
  }

  void choose_memory() {
    const Bytes states = states_bytes(plan_.parallel, plan_.checkpoints);
    if (!plan_.card) {
      plan_.device_bytes = ram_budget() - model_.expert_bytes;
      return note("RAM", byte_count(model_.dense_bytes + model_.expert_bytes),
                  message("for the weights; contexts may bring it to {}", byte_count(ram_budget())));
    }

    // Slabs of experts are filled and lent whole, hence the extra quarter.
    const Bytes useful = model_.dense_bytes + model_.expert_bytes / 4 * 5 + states +
                         kv_bytes(plan_.context) * plan_.parallel + 2 * workspace_bytes(plan_.chunk_rows) + kSlackBytes;
    plan_.device_bytes = std::min(vram_budget(card()), useful);
    note("VRAM", message("{} of {} free", byte_count(plan_.device_bytes), byte_count(card().free_bytes)),
         plan_.device_bytes == useful ? "all that this model can use"
         : options_.vram_gib          ? "within --vram-gib, less a little for the driver"
         : shares(card())             ? "the rest is for the driver and the card's other users"
                                      : "the rest is for the driver");
    if (model_.expert_bytes == 0) return;

    const Bytes cache = plan_.device_bytes - model_.dense_bytes - states_bytes(1, 0);
    const Bytes percent = std::min<Bytes>(100, 100 * cache / model_.expert_bytes);
    note("RAM", byte_count(model_.expert_bytes), "every expert, pinned so that the card can fetch it at full speed");
    if (options_.cached_experts) {
      note("experts", message("at most {} on the card", *options_.cached_experts), "as asked");
    } else {
      note("experts", message("{}% on the card", percent),
           percent == 100 ? "they all fit" : "those most in use; the CPU computes the others");
    }
  }

  void choose_prefix_cache() {
    PrefixCachePlan& cache = plan_.prefix_cache;
    // The other half is left to the file cache, which n-gram rows are read through.
    if (plan_.card) cache.ram_bytes = std::min((ram_budget() - model_.expert_bytes) / 2, kMostParkingBytes);
    const Bytes parked_states = cache.ram_bytes / std::max<Bytes>(model_.state_bytes, 1);
    // Two are the least that serve a chat: before its last reply, and after.
    cache.checkpoints = static_cast<int>(std::clamp<Bytes>(plan_.checkpoints + parked_states, 2, kMostCheckpoints));
    cache.state_tokens = static_cast<int>(
        std::min<Bytes>(model_.state_bytes * kPageTokens / std::max<Bytes>(page_bytes(), 1), plan_.context));
    if (!plan_.card) {
      cache.idle_bytes = plan_.device_bytes;
      return note("prompt cache", message("{} checkpoints", cache.checkpoints), "they give way to running requests");
    }

    cache.ready_bytes = states_bytes(0, kMostCardCheckpoints);
    // However short RAM is, a side request must not cost the one long conversation its state.
    const Bytes conversation = kv_bytes(plan_.context) + states_bytes(0, std::max(plan_.checkpoints, 2));
    cache.idle_bytes = conversation - std::min(conversation, cache.ram_bytes);
    note("prompt cache", message("up to {} of RAM", byte_count(cache.ram_bytes)),
         cache.idle_bytes == 0
             ? "idle conversations leave the card to the experts"
             : message("when that is full, up to {} stays on the card", byte_count(cache.idle_bytes)));
  }

  void choose_kv_streaming() {
    if (!plan_.card || model_.selected_tokens == 0) {
      if (options_.kv_in_ram_after) {
        plan_.warnings.emplace_back("--kv-in-ram-after does nothing without a card and a model with sparse attention");
      }
      return;
    }
    const auto stream_after = [&](int tokens, std::string reason) {
      if (tokens < plan_.context) plan_.kv_streaming = KvStreaming{tokens, plan_.context};
      note("kv in RAM", plan_.kv_streaming ? message("past {} tokens", tokens) : "never", std::move(reason));
    };
    if (options_.kv_in_ram_after) return stream_after(*options_.kv_in_ram_after, "as asked");

    const StreamingTrade trade(model_, plan_.device_bytes - model_.dense_bytes - states_bytes(1, 0), page_bytes(),
                               plan_.context);
    const int tokens = trade.break_even_tokens();
    if (tokens < plan_.context && plan_.prefix_cache.idle_bytes > 0) {
      return stream_after(plan_.context, "it would be faster in a long context, but RAM has no room for one");
    }
    stream_after(
        tokens,
        message(
            "at {} tokens, the room would spare a token about {} of missed experts, for up to {} of KV over the link",
            plan_.context, byte_count(trade.spared_bytes(plan_.context)), byte_count(trade.fetched_bytes())));
  }

  const Machine& machine_;
  const ModelNeeds& model_;
  const PlanOptions& options_;
  Plan plan_;
  Bytes spare_ = 0;     // of the device's memory, not yet spoken for
  Bytes yielding_ = 0;  // more for one long context: other requests' states, which can wait in RAM
};

void check_positive(const char* option, const auto& value) {
  if (value && !(*value > 0)) fail("{} must be more than 0, not {}", option, *value);
}

}  // namespace

Plan make_plan(const Machine& machine, const ModelNeeds& model, const PlanOptions& options) {
  check_positive("--threads", options.threads);
  check_positive("--context", options.context);
  check_positive("--parallel", options.parallel);
  check_positive("--vram-gib", options.vram_gib);
  check_positive("--ram-gib", options.ram_gib);
  return Planner(machine, model, options).make();
}

std::vector<std::string> plan_lines(const Plan& plan) {
  std::vector<std::string> lines;
  lines.reserve(plan.choices.size());
  for (const Choice& choice : plan.choices) {
    lines.push_back(message("{:<13} {} ({})", choice.subject, choice.value, choice.reason));
  }
  return lines;
}

}  // namespace varve
