#include "engine/load.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>
#include <vector>

#include "cpu/cpu_device.h"
#include "cpu/worker_pool.h"
#include "engine/devices.h"
#include "engine/draft_source.h"
#include "engine/encoder_source.h"
#include "engine/kept_ranking.h"
#include "engine/kept_workers.h"
#include "engine/model_identity.h"
#include "engine/model_plan.h"
#include "engine/rounded_weights.h"
#include "engine/survey.h"
#include "gpu/gpu_device.h"
#include "model/vision/encoder.h"
#include "platform/numa.h"
#include "tiers/card_residence.h"
#include "tiers/host_residence.h"
#include "tiers/parking_lot.h"

namespace varve {
namespace {

std::optional<int> node_of(Device& device) {
  auto* card = dynamic_cast<gpu::GpuDevice*>(&device);
  return card != nullptr ? node_of_pci_device(card->driver().info().pci_address) : std::nullopt;
}

ExpertRam expert_ram_of(const Plan& plan, const StagePlan& stage, Device& device, const Simulation& simulation) {
  ExpertRam ram{.node = node_of(device)};
  if (plan.short_of_ram) ram.bytes = stage.expert_ram_bytes;
  if (simulation.disk_gb_per_s) ram.disk_gb_per_s = *simulation.disk_gb_per_s / static_cast<double>(plan.stages.size());
  return ram;
}

ModelFile as_asked(ModelFile file, const LoadOptions& options) {
  if (options.yarn) file = with_yarn(file, *options.yarn);
  return options.shortcuts.int8_dense ? with_int8_dense(file) : std::move(file);
}

}  // namespace

LoadedModel::LoadedModel(ModelFile file, const LoadOptions& options, const Progress& progress,
                         const DeviceMaker& make_device)
    : file_(as_asked(std::move(file), options)) {
  const ModelSizes sizes = measure_model(file_);
  draft_file_ = find_draft_file(file_, sizes.config, options.draft);
  const EncoderSource encoder = find_encoder(file_, sizes.config, options.mmproj);
  make_device ? plan_for_made_devices(sizes, options, make_device) : plan_for_this_machine(sizes, options);
  plan_.choices.push_back(describe_encoder(encoder, options));
  for (const std::string& line : plan_lines(plan_)) log_line(line);
  for (const std::string& warning : plan_.warnings) log_warning("{}", warning);

  std::vector<StagePlace> places;
  for (std::size_t s = 0; s < plan_.stages.size(); ++s)
    places.push_back(settle(plan_.stages[s], *devices_[s], options));
  if (plan_.on_cards() && sizes.config.experts.count > 0) {
    ranking_ = std::make_unique<KeptRanking>(places, file_, sizes.config, options);
  }
  model_ = std::make_unique<Model>(file_, places, pool(), progress, draft_file_ ? &*draft_file_ : nullptr);
  if (encoder.file) {
    const bool cpu_then_cards = plan_.uses_cards() && !plan_.on_cards();
    encoder_ = cpu_then_cards ? std::make_unique<VisionEncoder>(*encoder.file, residence(1), pool(), &residence(0))
                              : std::make_unique<VisionEncoder>(*encoder.file, residence(0), pool());
  }
  if (options.draft.kind != FileChoice::Kind::kNone) drafting_ = Drafting::kLookup;
  if (draft_file_) drafting_ = is_block_drafter(*draft_file_) ? Drafting::kBlock : Drafting::kLayer;
  if (!options.conversations_folder.empty()) {
    disk_place_ = {.folder = options.conversations_folder,
                   .budget_bytes = static_cast<std::uint64_t>(std::ldexp(options.disk_cache_gib, 30)),
                   .model = model_identity(file_, draft_file_, places, options.shortcuts),
                   .state_bytes = plan_.total(&StagePlan::state_bytes),
                   .page_bytes = plan_.total(&StagePlan::page_bytes)};
  }
}

LoadedModel::~LoadedModel() = default;

void LoadedModel::plan_for_this_machine(const ModelSizes& sizes, const LoadOptions& options) {
  Survey found = survey(options);
  machine_ = found.machine;
  plan_ = plan_with_draft(machine_, sizes, draft_file_, options);
  std::set<std::optional<int>> nodes;
  for (const StagePlan& stage : plan_.stages) {
    nodes.insert(plan_.on_cards() ? node_of(*found.cards[*stage.card]) : std::nullopt);
  }
  for (const auto& [node, layout] : choose_workers(plan_, options, file_.size_bytes(), usable_cores(), nodes)) {
    pools_[node] = std::make_unique<cpu::WorkerPool>(layout);
  }
  for (const StagePlan& stage : plan_.stages) {
    if (!stage.card) {
      devices_.push_back(std::make_unique<cpu::CpuDevice>(pool(), instruction_set_for(options.simulate)));
    } else if (std::unique_ptr<Device>& opened = found.cards[*stage.card]) {
      devices_.push_back(std::move(opened));
    } else {  // an earlier stage has it too
      devices_.push_back(open_card(*stage.card, options));
    }
  }
}

void LoadedModel::plan_for_made_devices(const ModelSizes& sizes, LoadOptions options, const DeviceMaker& make_device) {
  pools_[std::nullopt] = std::make_unique<cpu::WorkerPool>(options.threads.value_or(0));
  do {
    devices_.push_back(make_device(pool()));
  } while (devices_.size() < options.device.cards.size());
  options.threads = pool().threads();
  machine_ = machine_of(devices_, options.device);
  plan_ = plan_with_draft(machine_, sizes, draft_file_, options, device().kv_type());
  if (plan_.stages.size() > devices_.size()) {
    devices_.insert(devices_.begin(), std::make_unique<cpu::CpuDevice>(pool(), instruction_set_for(options.simulate)));
  }
}

StagePlace LoadedModel::settle(StagePlan& stage, Device& device, const LoadOptions& options) {
  StagePlace place{.layers = {stage.first_layer, stage.end_layer}};
  cpu::WorkerPool& workers = pools_.size() > 1 ? *pools_.at(node_of(device)) : pool();
  if (auto* card = dynamic_cast<gpu::GpuDevice*>(&device)) {
    if (const auto ranks = options.shortcuts.skip_misses_after) card->skip_misses_after(*ranks);
    if (stage.kv_streaming && !card->driver().info().reads_pinned) {
      log_warning("{} cannot read pinned RAM, so KV stays on it and long contexts will be slower", card->name());
      stage.kv_streaming.reset();
    }
    residences_.push_back(std::make_unique<CardResidence>(*card, workers, stage.device_bytes,
                                                          options.cached_experts.value_or(SIZE_MAX),
                                                          instruction_set_for(options.simulate)));
    place.parking = parking_.emplace_back(std::make_unique<ParkingLot>(*card, workers, stage.parking_bytes)).get();
    place.parking->prepare(stage.ready_bytes);
    place.kv_streaming = stage.kv_streaming;
  } else {
    residences_.push_back(std::make_unique<HostResidence>(device, workers, stage.device_bytes));
  }
  place.residence = residences_.back().get();
  place.residence->keep_experts_in(expert_ram_of(plan_, stage, device, options.simulate));
  if (plan_.int8_kv) place.residence->choose_kv_type(KvType::kInt8);
  return place;
}

std::vector<cpu::WorkerPool*> LoadedModel::pools() {
  std::vector<cpu::WorkerPool*> pools;
  for (const auto& [node, pool] : pools_) pools.push_back(pool.get());
  return pools;
}

std::string LoadedModel::device_names() const {
  std::string names;
  for (const std::unique_ptr<Device>& device : devices_) names += (names.empty() ? "" : " + ") + device->name();
  return names;
}

ExpertStatistics LoadedModel::expert_statistics() const {
  ExpertStatistics sum;
  for (const std::unique_ptr<Residence>& residence : residences_) sum += residence->statistics();
  return sum;
}

VisionEncoder& LoadedModel::encoder() {
  if (!encoder_) fail("the model was loaded without an image encoder; --mmproj names one");
  return *encoder_;
}

void LoadedModel::read_at_length(int tokens, const std::function<void()>& pass) {
  std::function<void()> job = pass;
  for (std::size_t s = 0; s < parking_.size(); ++s) {
    const StagePlan& stage = std::span(plan_.stages).last(parking_.size())[s];
    const std::size_t bytes = stage.ready_bytes + ceil_div(tokens, kPageTokens) * stage.page_bytes;
    job = [&lot = *parking_[s], bytes, inner = std::move(job)] { lot.prepare_during(bytes, inner); };
  }
  job();
}

void LoadedModel::rest() {
  const std::span on_cards = std::span(plan_.stages).last(parking_.size());
  for (std::size_t s = 0; s < parking_.size(); ++s) parking_[s]->prepare(on_cards[s].ready_bytes);
  if (ranking_) ranking_->save_sparingly();
}

std::unique_ptr<LoadedModel> load_model(const std::filesystem::path& path, const LoadOptions& options,
                                        const Progress& progress, const DeviceMaker& make_device) {
  return std::make_unique<LoadedModel>(ModelFile::open(path), options, progress, make_device);
}

Machine measure_machine(const LoadOptions& options) { return survey(options).machine; }

Plan plan_model(const ModelFile& file, const Machine& machine, const LoadOptions& options) {
  const ModelFile loaded = as_asked(file, options);
  const ModelSizes sizes = measure_model(loaded);
  std::optional<ModelFile> draft_file = find_draft_file(loaded, sizes.config, options.draft);
  Plan plan = plan_with_draft(machine, sizes, draft_file, options);
  plan.choices.push_back(describe_encoder(find_encoder(loaded, sizes.config, options.mmproj), options));
  return plan;
}

}  // namespace varve
