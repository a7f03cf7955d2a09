#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tiers/chunk_steps.h"
#include "tiers/kv_streaming.h"
#include "tiers/machine.h"
#include "tiers/plan_options.h"

namespace varve {

/// What the planner knows of a model.
struct ModelNeeds {
  int context_length = 0;  // as trained
  std::uint64_t dense_bytes = 0;
  std::uint64_t expert_bytes = 0;  // routed experts; 0 in a dense model
  std::uint64_t largest_bank_bytes = 0;
  std::uint64_t token_bytes = 0;    // of the weights that one token meets
  std::uint64_t state_bytes = 0;    // one recurrent state
  std::uint64_t kv_page_bytes = 0;  // kPageTokens tokens, as f16
  std::uint64_t int8_kv_page_bytes = 0;
  std::uint64_t token_expert_bytes = 0;  // that one token uses
  int selected_tokens = 0;               // that one token attends to; 0 if KV must stay on the card
  /// For a pass of so many rows, without the device's own scratch memory.
  std::function<std::uint64_t(int rows)> activation_bytes;
};

/// One line of a plan, for people.
struct Choice {
  std::string subject;
  std::string value;
  std::string reason;
};

/// The budgets of the checkpoints that are kept between requests.
struct PrefixCachePlan {
  int checkpoints = 1;            // on the device and parked
  std::uint64_t ram_bytes = 0;    // for parking what is not in use; none without a card
  std::uint64_t ready_bytes = 0;  // of those, pinned ahead of need
  std::uint64_t idle_bytes = 0;   // of the device, for what is neither in use nor parked
  int state_tokens = 0;           // a state takes as much memory as the pages of so many tokens
};

struct Plan {
  std::optional<int> card;  // nothing for the CPU
  int threads = 1;
  /// The residence's memory: all that is taken of the card, or the RAM for everything but experts.
  std::uint64_t device_bytes = 0;
  int context = 0;  // tokens of one sequence
  bool int8_kv = false;
  std::optional<KvStreaming> kv_streaming;
  int parallel = 1;                   // sequences that run at once
  int chunk_rows = 0;                 // of the largest pass
  std::uint64_t workspace_bytes = 0;  // of that pass, roughly
  ChunkSteps chunk_steps;
  /// Recurrent states that the device has room for, besides the two of each running sequence.
  int checkpoints = 0;
  PrefixCachePlan prefix_cache;

  std::vector<Choice> choices;
  std::vector<std::string> warnings;  // every slow path that is taken
};

/// A pure function. If the model cannot run it throws Error, with the numbers and what to do.
Plan make_plan(const Machine& machine, const ModelNeeds& model, const PlanOptions& options);

/// The choices as a table, a line each.
std::vector<std::string> plan_lines(const Plan& plan);

}  // namespace varve
