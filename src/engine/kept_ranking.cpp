#include "engine/kept_ranking.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/log.h"
#include "tiers/ranking_files.h"

namespace varve {
namespace {

constexpr std::chrono::minutes kBetweenSaves(10);

/// The routers decide which experts are used. So quantisations that leave them alone share a ranking.
std::uint64_t fingerprint_of(const ModelFile& file, const ModelConfig& config) {
  std::vector<std::uint8_t> last_rows;
  for (int layer = 0; layer < config.layers(); ++layer) {
    const Tensor& router = file.tensor(message("blk.{}.ffn_gate_inp.weight", layer));
    last_rows.resize(last_rows.size() + router.row_size());
    router.read(router.size_bytes() - router.row_size(), std::span(last_rows).last(router.row_size()));
  }
  return fingerprint(last_rows);
}

}  // namespace

KeptRanking::KeptRanking(std::span<const StagePlace> places, const ModelFile& file, const ModelConfig& config,
                         const PlanOptions& options)
    : model_(fingerprint_of(file, config)) {
  for (const StagePlace& place : places) {
    parts_.push_back({&dynamic_cast<CardResidence&>(*place.residence), place.layers.first});
  }
  if (!options.ranking_folder.empty()) {
    path_ = std::filesystem::path(options.ranking_folder) / message("expert-ranking-{:016x}", model_);
  }
  ExpertOrder order;
  try {
    if (std::error_code ignored; std::filesystem::exists(path_, ignored)) {
      order = read_ranking(path_, model_);
      log_info("filling the expert cache as it was last time");
    }
  } catch (const Error& error) {
    log_warning("passing over the saved ranking of experts: {}", error.what());
  }
  if (!options.expert_profile.empty()) {
    const ExpertOrder profile = read_strata_profile(options.expert_profile, config.layers(), config.experts.count);
    log_info("filling {}the expert cache from {}", order.empty() ? "" : "the rest of ", options.expert_profile);
    order.insert(order.end(), profile.begin(), profile.end());
  }
  seed(order);
}

void KeptRanking::seed(const ExpertOrder& order) {
  std::vector<ExpertOrder> orders(parts_.size());
  for (const auto [bank, expert] : order) {
    const auto part = std::prev(std::ranges::upper_bound(parts_, bank, {}, &Part::first_bank));
    orders[part - parts_.begin()].push_back({static_cast<std::uint16_t>(bank - part->first_bank), expert});
  }
  for (std::size_t p = 0; p < parts_.size(); ++p) parts_[p].residence->seed(std::move(orders[p]));
}

/// Scores on different cards cannot be compared, so experts go by how far down their own card's order they are.
ExpertOrder KeptRanking::merged_order() const {
  struct Placed {
    double depth;
    RankedExpert expert;
  };
  std::vector<Placed> all;
  for (const Part& part : parts_) {
    const ExpertOrder order = part.residence->expert_order();
    for (std::size_t rank = 0; rank < order.size(); ++rank) {
      all.push_back({static_cast<double>(rank) / static_cast<double>(order.size()),
                     {static_cast<std::uint16_t>(part.first_bank + order[rank].bank), order[rank].expert}});
    }
  }
  std::ranges::stable_sort(all, {}, &Placed::depth);
  ExpertOrder merged(all.size());
  std::ranges::transform(all, merged.begin(), &Placed::expert);
  return merged;
}

KeptRanking::~KeptRanking() { save(); }

void KeptRanking::save_sparingly() {
  if (!saved_at_ || std::chrono::steady_clock::now() - *saved_at_ >= kBetweenSaves) save();
}

void KeptRanking::save() {
  const std::uint64_t lookups = parts_.front().residence->statistics().uses.lookups;
  if (path_.empty() || lookups == saved_lookups_) return;
  saved_at_ = std::chrono::steady_clock::now();
  try {
    write_ranking(path_, model_, merged_order());
    saved_lookups_ = lookups;
  } catch (const std::exception& error) {
    log_warning("the ranking of experts was not saved ({}); see --state-dir", error.what());
  }
}

}  // namespace varve
