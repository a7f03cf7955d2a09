#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "ops/attention.h"

namespace varve {

struct DeviceChoice {
  enum class Kind { kAuto, kCpu, kGpu };

  Kind kind = Kind::kAuto;
  int card = 0;  // with kGpu
};

/// "auto", "cpu", "gpu" or "gpu:N". Throws Error.
DeviceChoice parse_device_choice(std::string_view text);

/// "auto", which is nothing, or "f16". Throws Error.
std::optional<KvType> parse_kv_choice(std::string_view text);

struct DraftChoice {
  enum class Kind { kAuto, kNone, kFile };

  Kind kind = Kind::kAuto;
  std::string file;  // with kFile
};

/// "auto", "none" or a file's path. Throws Error.
DraftChoice parse_draft_choice(std::string_view text);

/// Limits and overrides. The planner chooses whatever is left out. Numbers are positive.
struct PlanOptions {
  DeviceChoice device;
  std::optional<int> threads;
  std::optional<int> context;
  std::optional<int> parallel;
  std::optional<KvType> kv;
  std::optional<double> vram_gib;
  std::optional<double> ram_gib;
  DraftChoice draft;

  // For tests and measurements.
  std::optional<int> chunk_rows;
  std::optional<std::size_t> cached_experts;  // at most so many on the card; 0 makes every use a miss
};

}  // namespace varve
