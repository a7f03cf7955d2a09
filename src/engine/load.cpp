#include "engine/load.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "cpu/cpu_device.h"
#include "cpu/worker_pool.h"
#include "engine/devices.h"
#include "engine/draft_source.h"
#include "engine/kept_ranking.h"
#include "engine/model_identity.h"
#include "engine/rounded_weights.h"
#include "gpu/card_rates.h"
#include "gpu/cuda_driver.h"
#include "gpu/gpu_device.h"
#include "ops/page_stub.h"
#include "tiers/card_residence.h"
#include "tiers/host_residence.h"
#include "tiers/parking_lot.h"

namespace varve {
namespace {

/// A machine, and the cards that had to be opened to learn their free memory.
struct Survey {
  Machine machine = measure_host();
  std::vector<std::unique_ptr<Device>> cards;  // null where one has a fault
};

void measure_rates(gpu::GpuDevice& device, Card& card) {
  constexpr std::size_t kBytes = std::size_t{16} << 20;
  const gpu::CardRates rates = gpu::measure_rates(device.driver(), kBytes);
  card.link_bytes = static_cast<std::uint64_t>(rates.link);
  card.matrix_operations = static_cast<std::uint64_t>(rates.arithmetic);
}

Survey survey(const DeviceChoice& choice, const Simulation& simulation) {
  Survey found;
  if (choice.kind == DeviceChoice::Kind::kCpu) {
    found.machine.no_card_reason = "none was looked for";
    return found;
  }
  const gpu::CardList list = gpu::list_cuda_cards();
  if (list.cards.empty()) {
    found.machine.no_card_reason = list.problem;
  } else if (!list.problem.empty()) {
    log_warning("{}", list.problem);
  }
  found.cards.resize(list.cards.size());
  for (int index = 0; index < std::ssize(list.cards); ++index) {
    Card& card = found.machine.cards.emplace_back(Card{list.cards[index].name, list.cards[index].total_bytes});
    if (choice.kind == DeviceChoice::Kind::kGpu && choice.card != index) {
      card.fault = "--device names another";
      continue;
    }
    try {
      std::unique_ptr<Accelerator> device = open_card(index, simulation);
      measure_rates(dynamic_cast<gpu::GpuDevice&>(*device), card);
      card.free_bytes = device->free_bytes();
      found.cards[index] = std::move(device);
    } catch (const Error& error) {
      card.fault = error.what();
    }
  }
  return found;
}

ModelNeeds needs_of(const ModelSizes& sizes, KvType kv_type) {
  const LayerRange all = sizes.all_layers();
  std::uint64_t largest_bank_bytes = 0;
  for (int layer = all.first; layer < all.end; ++layer) {
    largest_bank_bytes = std::max<std::uint64_t>(largest_bank_bytes, sizes.expert_bytes({layer, layer + 1}));
  }
  ModelNeeds needs{.context_length = sizes.config.context_length,
                   .dense_bytes = sizes.dense_bytes(all),
                   .expert_bytes = sizes.expert_bytes(all),
                   .largest_bank_bytes = largest_bank_bytes,
                   .token_bytes = sizes.dense_bytes(all) + sizes.expert_bytes(all) /
                                                               std::max(sizes.config.experts.count, 1) *
                                                               sizes.config.experts.used,
                   .state_bytes = sizes.state_bytes(all),
                   .kv_page_bytes = sizes.kv_page_bytes(all, kv_type),
                   .int8_kv_page_bytes = sizes.kv_page_bytes(all, KvType::kInt8),
                   .activation_bytes = [sizes](int rows) {
                     return sizes.activation_bytes(rows) + (sizes.draft ? sizes.draft->activation_bytes(rows) : 0);
                   }};
  const ModelConfig& config = sizes.config;
  if (config.experts.count > 0)
    needs.token_expert_bytes = needs.expert_bytes / config.experts.count * config.experts.used;
  if (fits_a_stub({0, KvType::kF16, config.attention.kv_heads, config.attention.head_size})) {
    needs.selected_tokens = config.attention.block_budget * kBlockTokens;
  }
  if (const auto& draft = sizes.draft) {
    needs.dense_bytes += draft->layer.dense_bytes;
    needs.expert_bytes += draft->expert_bytes();
    needs.state_bytes += draft->layer.state_bytes;
    needs.kv_page_bytes += draft->kv_page_bytes(kv_type);
    needs.int8_kv_page_bytes += draft->kv_page_bytes(KvType::kInt8);
  }
  return needs;
}

/// Plans for `sizes` and the layer in `draft_file`, which becomes what is to be loaded. A layer that was found, not
/// asked for, is dropped if it does not fit.
Plan plan_with_draft(ModelSizes sizes, std::optional<ModelFile>& draft_file, const DraftChoice& choice,
                     const std::function<Plan(const ModelSizes&)>& plan_for) {
  const auto described = [&](const std::string& value, const std::string& reason) {
    Plan plan = plan_for(sizes);
    plan.choices.push_back({"drafts", value, reason});
    return plan;
  };
  if (choice.kind == DraftChoice::Kind::kNone) return described("none", "--draft");
  if (!draft_file) return described("lookup", "no draft layer was found; --draft names one");
  std::string source = "the layer in " + draft_file->path().filename().string();
  // Drafts need not be exact, and a miss costs what its expert weighs.
  if (auto smaller = with_four_bit_experts(*draft_file, read_draft_config(*draft_file, sizes.config).block)) {
    draft_file = std::move(smaller);
    source += ", with its experts rounded to Q4_0";
  }
  try {
    sizes.draft = measure_draft(*draft_file, sizes.config);
    return described("layer and lookup", source);
  } catch (const Error&) {
    if (choice.kind == DraftChoice::Kind::kFile) throw;
  }
  sizes.draft.reset();
  draft_file.reset();
  return described("lookup", "there is no room for the draft layer");
}

Plan plan_for_device(const Device& device, int threads, const ModelSizes& sizes, LoadOptions options) {
  Machine machine = measure_host();
  options.threads = threads;
  options.device = {DeviceChoice::Kind::kCpu};
  if (const auto* card = dynamic_cast<const Accelerator*>(&device)) {
    machine.cards.push_back({card->name(), card->free_bytes(), card->free_bytes()});
    options.device = {DeviceChoice::Kind::kGpu};
  } else {
    machine.cpu = device.name();
  }
  return make_plan(machine, needs_of(sizes, device.kv_type()), options);
}

Plan plan_on(const Machine& machine, const ModelSizes& sizes, std::optional<ModelFile>& draft_file,
             const LoadOptions& options) {
  return plan_with_draft(sizes, draft_file, options.draft, [&](const ModelSizes& planned) {
    return make_plan(machine, needs_of(planned, KvType::kF16), options);
  });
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
  const cpu::InstructionSet instructions = instruction_set_for(options.simulate);
  if (make_device) {
    pool_ = std::make_unique<cpu::WorkerPool>(options.threads.value_or(0));
    device_ = make_device(*pool_);
    plan_ = plan_with_draft(sizes, draft_file_, options.draft, [&](const ModelSizes& planned) {
      return plan_for_device(*device_, pool_->threads(), planned, options);
    });
  } else {
    Survey found = survey(options.device, options.simulate);
    plan_ = plan_on(found.machine, sizes, draft_file_, options);
    pool_ = std::make_unique<cpu::WorkerPool>(plan_.threads);
    device_ = plan_.card ? std::move(found.cards[*plan_.card]) : std::make_unique<cpu::CpuDevice>(*pool_, instructions);
  }
  for (const std::string& line : plan_lines(plan_)) log_line(line);
  for (const std::string& warning : plan_.warnings) log_warning("{}", warning);

  if (auto* card = dynamic_cast<Accelerator*>(device_.get())) {
    if (const auto ranks = options.shortcuts.skip_misses_after)
      dynamic_cast<gpu::GpuDevice&>(*card).skip_misses_after(*ranks);
    if (plan_.kv_streaming && !dynamic_cast<gpu::GpuDevice&>(*card).driver().info().reads_pinned) {
      log_warning("this card cannot read pinned RAM, so KV stays on it and long contexts will be slower");
      plan_.kv_streaming.reset();
    }
    auto on_card = std::make_unique<CardResidence>(*card, *pool_, plan_.device_bytes,
                                                   options.cached_experts.value_or(SIZE_MAX), instructions);
    if (sizes.config.experts.count > 0)
      ranking_ = std::make_unique<KeptRanking>(*on_card, file_, sizes.config, options);
    residence_ = std::move(on_card);
    parking_ = std::make_unique<ParkingLot>(*card, *pool_, plan_.prefix_cache.ram_bytes);
    parking_->prepare(plan_.prefix_cache.ready_bytes);
  } else {
    residence_ = std::make_unique<HostResidence>(*device_, *pool_, plan_.device_bytes);
  }
  if (plan_.int8_kv) residence_->choose_kv_type(KvType::kInt8);
  const StagePlace place{.layers = sizes.all_layers(),
                         .residence = residence_.get(),
                         .parking = parking_.get(),
                         .kv_streaming = plan_.kv_streaming};
  model_ =
      std::make_unique<Model>(file_, std::span(&place, 1), *pool_, progress, draft_file_ ? &*draft_file_ : nullptr);
  if (options.draft.kind != DraftChoice::Kind::kNone) drafting_ = draft_file_ ? Drafting::kLayer : Drafting::kLookup;
  const ModelNeeds needs = needs_of(measure_model(file_, draft_file_ ? &*draft_file_ : nullptr), residence_->kv_type());
  page_bytes_ = needs.kv_page_bytes;
  if (!options.conversations_folder.empty()) {
    disk_place_ = {.folder = options.conversations_folder,
                   .budget_bytes = static_cast<std::uint64_t>(std::ldexp(options.disk_cache_gib, 30)),
                   .model = model_identity(file_, draft_file_, *residence_, options.shortcuts),
                   .state_bytes = needs.state_bytes,
                   .page_bytes = needs.kv_page_bytes};
  }
}

LoadedModel::~LoadedModel() = default;

void LoadedModel::read_at_length(int tokens, const std::function<void()>& pass) {
  if (!parking_) return pass();
  parking_->prepare_during(plan_.prefix_cache.ready_bytes + ceil_div(tokens, kPageTokens) * page_bytes_, pass);
}

void LoadedModel::rest() {
  if (parking_) parking_->prepare(plan_.prefix_cache.ready_bytes);
  if (ranking_) ranking_->save_sparingly();
}

std::unique_ptr<LoadedModel> load_model(const std::filesystem::path& path, const LoadOptions& options,
                                        const Progress& progress, const DeviceMaker& make_device) {
  return std::make_unique<LoadedModel>(ModelFile::open(path), options, progress, make_device);
}

Machine measure_machine(const DeviceChoice& device) { return survey(device, {}).machine; }

Plan plan_model(const ModelFile& file, const Machine& machine, const LoadOptions& options) {
  const ModelFile loaded = as_asked(file, options);
  const ModelSizes sizes = measure_model(loaded);
  std::optional<ModelFile> draft_file = find_draft_file(loaded, sizes.config, options.draft);
  return plan_on(machine, sizes, draft_file, options);
}

}  // namespace varve
