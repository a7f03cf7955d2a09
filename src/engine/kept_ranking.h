#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "format/model_file.h"
#include "model/config.h"
#include "model/stage_place.h"
#include "tiers/card_residence.h"
#include "tiers/plan_options.h"

namespace varve {

/// Carries the ranking of experts from one run to the next, however cards share the layers in each.
/// Trouble with its own file is only ever a warning.
class KeptRanking {
 public:
  /// Seeds the places, which are cards that have not opened, and outlive this.
  /// Throws Error if the options' profile is no good.
  KeptRanking(std::span<const StagePlace> places, const ModelFile& file, const ModelConfig& config,
              const PlanOptions& options);
  /// Saves it, if it has changed.
  ~KeptRanking();

  /// The same, unless it was saved in the last ten minutes.
  void save_sparingly();

 private:
  struct Part {
    CardResidence* residence;
    int first_bank;  // in the file, banks are numbered as their layers
  };

  void seed(const ExpertOrder& order);
  ExpertOrder merged_order() const;
  void save();

  std::vector<Part> parts_;
  std::uint64_t model_;
  std::filesystem::path path_;  // empty if it is not kept
  std::uint64_t saved_lookups_ = 0;
  std::optional<std::chrono::steady_clock::time_point> saved_at_;
};

}  // namespace varve
