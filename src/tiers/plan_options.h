#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ops/attention.h"

namespace varve {

inline constexpr int kMostCards = 16;

struct DeviceChoice {
  enum class Kind { kAuto, kCpu, kGpu };

  Kind kind = Kind::kAuto;
  /// With kGpu, in the order in which they take layers. A card that is named twice acts as two.
  std::vector<int> cards = {};
};

/// "auto", "cpu", "gpu", or any number of "gpu:N" with commas between them. Throws Error.
DeviceChoice parse_device_choice(std::string_view text);
/// Both take positive numbers with commas between them. They throw Error.
std::vector<int> parse_split(std::string_view text);
std::vector<double> parse_vram_limits(std::string_view text);

/// "auto", which is nothing, "f16" or "int8". Throws Error.
std::optional<KvType> parse_kv_choice(std::string_view text);

/// Of a file that goes with the model: one that is found, none, or one that is named.
struct FileChoice {
  enum class Kind { kAuto, kNone, kFile };

  Kind kind = Kind::kAuto;
  std::string file;  // with kFile
};

/// Both take "auto", "none" or a path. They throw Error.
FileChoice parse_draft_choice(std::string_view text);
FileChoice parse_encoder_choice(std::string_view text);

/// A lesser machine to act as, for benchmarks.
struct Simulation {
  bool avx2 = false;                    // the CPU has nothing better
  std::optional<double> link_gb_per_s;  // for all transfers to the card together
  bool no_overlap = false;              // of the card's launches
  std::optional<double> disk_gb_per_s;  // for experts that RAM lacks

  bool operator==(const Simulation&) const = default;
};

/// Any of "avx2", "link=N", "disk=N" and "no-overlap", with commas between them. Throws Error.
Simulation parse_simulation(std::string_view text);
/// As it would be typed; empty if nothing is simulated.
std::string simulation_text(const Simulation& simulation);

/// Ways to be faster that change what the model computes. None is ever on unless the user asks.
struct Shortcuts {
  /// A narrow pass leaves out an expert that the card lacks, unless it is among this many best of some row.
  std::optional<int> skip_misses_after;
  bool int8_dense = false;  // BF16 matrices, but for experts and routers, are rounded to Q8_0
};

/// Each that is on, by itself.
std::vector<Shortcuts> each_alone(const Shortcuts& shortcuts);
/// As it would be typed, without the dashes. `shortcut` has one on.
std::string name_of(const Shortcuts& shortcut);

/// Limits and overrides. The planner chooses whatever is left out. Numbers are positive.
struct PlanOptions {
  DeviceChoice device;
  std::vector<int> split;  // how many layers each card takes that `device` names
  std::optional<int> threads;
  std::optional<int> context;
  std::optional<int> parallel;
  std::optional<KvType> kv;
  std::optional<int> kv_in_ram_after;  // tokens of a sequence
  std::optional<double> yarn;          // stretches the model's positions over a context so many times its own
  std::vector<double> vram_gib;        // one for all cards, or one for each that `device` names
  std::optional<double> ram_gib;
  FileChoice draft;
  FileChoice mmproj;                     // the image encoder
  std::optional<int> most_image_tokens;  // larger images are scaled down
  Shortcuts shortcuts;
  std::string expert_profile;         // Strata's; empty for none
  std::string ranking_folder;         // where the ranking of experts is kept between runs; empty for nowhere
  std::string conversations_folder;   // likewise for checkpoints
  double disk_cache_gib = 16;         // the most that those may take; 0 for none
  std::string state_dir;              // where the self-check is remembered; empty for the user's own
  std::vector<std::string> lib_dirs;  // where AMD's runtime is looked for first

  // For tests and measurements.
  Simulation simulate;
  std::optional<int> chunk_rows;
  std::optional<std::size_t> cached_experts;  // at most so many on the card; 0 makes every use a miss
};

}  // namespace varve
