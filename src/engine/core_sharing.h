#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "cpu/worker_layouts.h"
#include "cpu/worker_pool.h"
#include "engine/core_claims.h"
#include "tiers/plan.h"

namespace varve {

/// Where the servers of this user and machine find each other. Empty if the user has no home.
std::filesystem::path core_claims_folder();

/// What is left of `layouts` on the cores `granted`. Any of those that they did not use take the place of the lost.
std::vector<cpu::WorkerLayout> layouts_within(std::vector<cpu::WorkerLayout> layouts, std::span<const Core> granted);

/// Keeps a server's workers, and the thread that calls this, off the cores of other servers. It claims cores only while
/// it works, so one that works alone has them all.
class CoreSharing {
 public:
  /// The pools outlive it. With an empty `folder` it does nothing.
  CoreSharing(std::filesystem::path folder, const Plan& plan, std::vector<cpu::WorkerPool*> pools);

  /// Before each pass. It looks at the others' claims a few times a second.
  void work();
  void rest() { posted_.reset(); }

 private:
  void keep_to(std::optional<std::vector<int>> share);

  std::filesystem::path folder_;
  std::vector<cpu::WorkerPool*> pools_;
  std::vector<Core> cores_ = usable_cores();
  CoreClaim claim_;
  std::optional<PostedClaim> posted_;
  std::optional<std::vector<int>> share_;  // nothing while it has all
  std::chrono::steady_clock::time_point looked_;
};

}  // namespace varve
