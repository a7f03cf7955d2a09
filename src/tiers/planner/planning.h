#pragma once

// The planner's steps, in the order in which they are taken. Each adds its choices to the plan, or throws Error.

#include <string>
#include <vector>

#include "tiers/plan.h"
#include "tiers/planner/room.h"

namespace varve {

inline constexpr int kShortestContext = 4096;
inline constexpr int kSmallestChunk = 256;
inline constexpr int kMostCardCheckpoints = 8;
inline constexpr Bytes kSlackBytes = 256 * kMiB;

/// A plan in the making.
struct Planning {
  const Machine& machine;
  const ModelNeeds& model;
  const PlanOptions& options;
  Plan plan = {};
  std::vector<Room> rooms = {};  // one for each of the plan's stages

  void note(std::string subject, std::string value, std::string reason);
  /// Appends a stage, from the end of the last one to `end_layer`.
  void add_stage(std::optional<int> card, int end_layer, Bytes budget);

  int placed_layers() const { return plan.stages.empty() ? 0 : plan.stages.back().end_layer; }
  int wanted_context() const { return options.context.value_or(model.context_length); }
  int least_context() const { return options.context.value_or(std::min(model.context_length, kShortestContext)); }
  /// The least that will do beside the weights, given the options.
  Bytes least_spare_bytes(const Room& room) const;
  /// Advice on the options that raise that, each with a comma after it.
  std::string lesser_options() const;
};

// devices.cpp
/// Adds the stages. Each card then has the least that it needs.
void choose_devices(Planning& planning);

// host.cpp
void choose_threads(Planning& planning);
void note_core_sharing(Planning& planning);

// expert_ram.cpp
/// Sets each stage's `expert_ram_bytes`, or refuses a model that RAM cannot serve.
void choose_expert_ram(Planning& planning);
/// Once the cards' memory is chosen.
void note_expert_ram(Planning& planning);

// context.cpp
/// Parallel requests, the type of KV, the prompt chunk and the context.
void fit_context(Planning& planning);

// vram.cpp
/// Sets each stage's `device_bytes`.
void choose_device_memory(Planning& planning);

// host.cpp
/// What RAM is used for: the experts, and the prompt cache.
void choose_host_memory(Planning& planning);

// vram.cpp
void choose_kv_streaming(Planning& planning);

}  // namespace varve
