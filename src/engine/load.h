#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

#include "base/log.h"
#include "engine/executor.h"
#include "format/model_file.h"
#include "model/model.h"
#include "tiers/plan.h"
#include "tiers/residence.h"

namespace varve {

class KeptRanking;
class ParkingLot;

using LoadOptions = PlanOptions;

/// Makes a device in place of the one that the planner would choose. An Accelerator is planned for as the only card,
/// and anything else as the CPU. The pool outlives the device.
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
  const Plan& plan() const { return plan_; }
  Drafting drafting() const { return drafting_; }
  const DiskPlace& disk_place() const { return disk_place_; }
  cpu::WorkerPool& pool() { return *pool_; }
  Device& device() { return *device_; }
  Residence& residence() { return *residence_; }
  Model& model() { return *model_; }

  /// Runs a long pass that brings a sequence to `tokens`, and meanwhile gets RAM ready for parking that.
  void read_at_length(int tokens, const std::function<void()>& pass);
  /// For when nothing is running: it gets RAM ready for parking, and now and then saves the ranking of experts, as it
  /// does when it is destroyed.
  void rest();

 private:
  // Each uses those before it.
  ModelFile file_;
  std::optional<ModelFile> draft_file_;
  Drafting drafting_ = Drafting::kNone;
  Plan plan_;
  DiskPlace disk_place_;
  std::size_t page_bytes_ = 0;
  std::unique_ptr<cpu::WorkerPool> pool_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Residence> residence_;
  std::unique_ptr<KeptRanking> ranking_;  // on a card, if there are experts
  std::unique_ptr<ParkingLot> parking_;   // on a card
  std::unique_ptr<Model> model_;
};

/// The same, from anything that ModelFile::open takes.
std::unique_ptr<LoadedModel> load_model(const std::filesystem::path& path, const LoadOptions& options,
                                        const Progress& progress = {}, const DeviceMaker& make_device = {});

/// This computer, with the cards that `device` allows.
Machine measure_machine(const DeviceChoice& device);

/// What loading would decide on `machine`. Reads no weights.
Plan plan_model(const ModelFile& file, const Machine& machine, const LoadOptions& options);

}  // namespace varve
