#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/log.h"
#include "engine/executor.h"
#include "format/model_file.h"
#include "model/model.h"
#include "tiers/plan.h"
#include "tiers/residence.h"

namespace varve {

class KeptRanking;
class ParkingLot;
class VisionEncoder;

using LoadOptions = PlanOptions;

/// Makes a device in place of the one that the planner would choose. An Accelerator is planned for as a card, and
/// anything else as the CPU. It is called for each card that the options name, or once. The pool outlives the device.
using DeviceMaker = std::function<std::unique_ptr<Device>(cpu::WorkerPool& pool)>;

/// A model ready to run, and all that it stands on. It is used and destroyed on the thread that loaded it.
class LoadedModel {
 public:
  /// Measures the machine, logs the plan and loads the weights. A model that cannot run here is refused before any
  /// weight is read. Throws Error, or what `progress` throws.
  LoadedModel(ModelFile file, const LoadOptions& options, const Progress& progress = {},
              const DeviceMaker& make_device = {});
  ~LoadedModel();

  const ModelFile& file() const { return file_; }
  /// As it was before the model took any of it.
  const Machine& machine() const { return machine_; }
  const Plan& plan() const { return plan_; }
  Drafting drafting() const { return drafting_; }
  const DiskPlace& disk_place() const { return disk_place_; }
  /// The first, if the cards' sockets have one each.
  cpu::WorkerPool& pool() { return *pools_.begin()->second; }
  std::vector<cpu::WorkerPool*> pools();
  Device& device(std::size_t stage = 0) { return *devices_.at(stage); }
  Residence& residence(std::size_t stage = 0) { return *residences_.at(stage); }
  Model& model() { return *model_; }
  /// Both are of all stages.
  std::string device_names() const;
  ExpertStatistics expert_statistics() const;

  bool sees() const { return encoder_ != nullptr; }
  /// Throws Error unless it sees.
  VisionEncoder& encoder();
  /// Runs a long pass that brings a sequence to `tokens`, and meanwhile gets RAM ready for parking that.
  void read_at_length(int tokens, const std::function<void()>& pass);
  /// For when nothing is running: it gets RAM ready for parking, and now and then saves the ranking of experts, as it
  /// does when it is destroyed.
  void rest();

 private:
  // Both also make the pools and the devices.
  void plan_for_this_machine(const ModelSizes& sizes, const LoadOptions& options);
  void plan_for_made_devices(const ModelSizes& sizes, LoadOptions options, const DeviceMaker& make_device);
  /// Takes the memory of the next stage.
  StagePlace settle(StagePlan& stage, Device& device, const LoadOptions& options);

  // Each uses those before it.
  ModelFile file_;
  std::optional<ModelFile> draft_file_;
  Drafting drafting_ = Drafting::kNone;
  Machine machine_;
  Plan plan_;
  DiskPlace disk_place_;
  std::map<std::optional<int>, std::unique_ptr<cpu::WorkerPool>> pools_;  // by node, or one for all
  std::vector<std::unique_ptr<Device>> devices_;                          // by stage
  std::vector<std::unique_ptr<Residence>> residences_;
  std::unique_ptr<KeptRanking> ranking_;              // on cards, if there are experts
  std::vector<std::unique_ptr<ParkingLot>> parking_;  // on cards
  std::unique_ptr<Model> model_;
  std::unique_ptr<VisionEncoder> encoder_;  // if it sees
};

/// The same, from anything that ModelFile::open takes.
std::unique_ptr<LoadedModel> load_model(const std::filesystem::path& path, const LoadOptions& options,
                                        const Progress& progress = {}, const DeviceMaker& make_device = {});

/// This computer, with the cards that `options` allow.
Machine measure_machine(const LoadOptions& options);

/// What loading would decide on `machine`. Reads no weights.
Plan plan_model(const ModelFile& file, const Machine& machine, const LoadOptions& options);

}  // namespace varve
