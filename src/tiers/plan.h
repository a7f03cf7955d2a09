#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tiers/chunk_steps.h"
#include "tiers/kv_streaming.h"
#include "tiers/machine.h"
#include "tiers/model_needs.h"
#include "tiers/plan_options.h"

namespace varve {

/// One line of a plan, for people.
struct Choice {
  std::string subject;
  std::string value;
  std::string reason;
};

/// The budgets of the checkpoints that are kept between requests.
struct PrefixCachePlan {
  int checkpoints = 1;           // on the device and parked
  std::uint64_t ram_bytes = 0;   // for parking what is not in use; none without a card
  std::uint64_t idle_bytes = 0;  // of the devices, for what is neither in use nor parked
  int state_tokens = 0;          // a state takes as much memory as the pages of so many tokens
};

/// Consecutive layers on one device.
struct StagePlan {
  std::optional<int> card;  // nothing for the CPU
  int first_layer = 0;
  int end_layer = 0;
  /// The residence's memory: all that is taken of the card, or the RAM for everything but experts.
  std::uint64_t device_bytes = 0;
  std::uint64_t expert_ram_bytes = 0;  // all of its experts, unless the plan is short of RAM
  std::uint64_t workspace_bytes = 0;   // of the largest chunk, roughly
  std::uint64_t state_bytes = 0;       // its part of one recurrent state
  std::uint64_t page_bytes = 0;        // and of one KV page
  std::uint64_t parking_bytes = 0;     // its part of the prompt cache's RAM
  std::uint64_t ready_bytes = 0;       // of those, pinned ahead of need
  std::optional<KvStreaming> kv_streaming;
};

struct Plan {
  /// In the order of their layers: one on the CPU, or one or more on cards, or for a dense model both.
  std::vector<StagePlan> stages;
  int threads = 1;
  bool short_of_ram = false;  // it holds only some of the experts
  int context = 0;            // tokens of one sequence
  bool int8_kv = false;
  int parallel = 1;    // sequences that run at once
  int chunk_rows = 0;  // the most that a device takes at once
  int pass_rows = 0;   // of the largest pass: one chunk, or several that follow each other through the cards
  ChunkSteps chunk_steps;
  /// Recurrent states that the devices have room for, besides the two of each running sequence.
  int checkpoints = 0;
  PrefixCachePlan prefix_cache;

  std::vector<Choice> choices;
  std::vector<std::string> warnings;  // every slow path that is taken

  /// Whether all layers are on cards, and whether some are.
  bool on_cards() const { return stages.front().card.has_value(); }
  bool uses_cards() const { return stages.back().card.has_value(); }
  /// Whether the workers have anything to do once the model is loaded: layers of their own, or a card's misses.
  bool computes_on_host() const { return !on_cards() || total(&StagePlan::expert_ram_bytes) > 0; }
  /// Of all stages together.
  std::uint64_t total(std::uint64_t StagePlan::* bytes) const;
  /// The first line about `subject`, which it has.
  const Choice& choice(std::string_view subject) const;
  /// As --device names them.
  std::string devices() const;
};

/// A pure function. If the model cannot run it throws Error, with the numbers and what to do.
Plan make_plan(const Machine& machine, const ModelNeeds& model, const PlanOptions& options);

/// The choices as a table, a line each.
std::vector<std::string> plan_lines(const Plan& plan);

}  // namespace varve
