#include "engine/core_sharing.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/log.h"
#include "platform/folders.h"
#include "platform/network.h"

namespace varve {
namespace {

constexpr std::chrono::milliseconds kBetweenLooks(250);

bool has_cpu(const Core& core, int cpu) { return cpu >= 0 && (cpu == core.cpu || cpu == core.sibling); }

}  // namespace

std::filesystem::path core_claims_folder() {
  try {
    return state_folder() / "cores" / machine_name();  // machines may share a home
  } catch (const Error&) {
    return {};
  }
}

std::vector<cpu::WorkerLayout> layouts_within(std::vector<cpu::WorkerLayout> layouts, std::span<const Core> granted) {
  std::vector<Core> unused(granted.begin(), granted.end());
  for (const cpu::WorkerLayout& layout : layouts) {
    for (const int cpu : layout) std::erase_if(unused, [&](const Core& core) { return has_cpu(core, cpu); });
  }
  auto next = unused.begin();
  for (cpu::WorkerLayout& layout : layouts) {
    const std::size_t threads = layout.size();
    std::erase_if(layout, [&](int cpu) {
      return std::ranges::none_of(granted, [&](const Core& core) { return has_cpu(core, cpu); });
    });
    for (; layout.size() < threads && next != unused.end(); ++next) layout.push_back(next->cpu);
  }
  return layouts;
}

CoreSharing::CoreSharing(std::filesystem::path folder, const Plan& plan, std::vector<cpu::WorkerPool*> pools)
    : folder_(std::move(folder)), pools_(std::move(pools)) {
  const auto consider = [&](const Core& core) {
    if (std::ranges::count(claim_.cores, core.cpu) == 0) claim_.cores.push_back(core.cpu);
  };
  for (const cpu::WorkerPool* pool : pools_) {
    for (const int cpu : pool->cpus()) {
      const auto core = std::ranges::find_if(cores_, [&](const Core& each) { return has_cpu(each, cpu); });
      if (core != cores_.end()) consider(*core);
    }
  }
  claim_.count = static_cast<int>(plan.computes_on_host() ? claim_.cores.size() : plan.stages.size());
  std::ranges::for_each(cores_, consider);
}

void CoreSharing::work() {
  const auto now = std::chrono::steady_clock::now();
  if (folder_.empty() || (posted_ && now < looked_ + kBetweenLooks)) return;
  looked_ = now;
  try {
    if (!posted_) posted_.emplace(folder_, claim_);
    keep_to(posted_->share());
  } catch (const std::exception& error) {
    log_info("other servers may come to use the same cores: {}", error.what());
    folder_.clear();
    rest();
    keep_to(std::nullopt);
  }
}

void CoreSharing::keep_to(std::optional<std::vector<int>> share) {
  if (share == share_) return;
  share_ = std::move(share);
  std::vector<cpu::WorkerLayout> layouts;
  for (const cpu::WorkerPool* pool : pools_) layouts.push_back(pool->cpus());
  std::vector<int> own_cpus;
  if (share_) {
    std::vector<Core> granted;
    for (const int cpu : *share_) {
      const Core& core = granted.emplace_back(*std::ranges::find(cores_, cpu, &Core::cpu));
      own_cpus.push_back(core.cpu);
      if (core.sibling >= 0) own_cpus.push_back(core.sibling);
    }
    layouts = layouts_within(std::move(layouts), granted);
  }
  for (std::size_t i = 0; i < pools_.size(); ++i) pools_[i]->move_to(layouts[i]);
  // Not to one core: the threads that this one starts inherit its place.
  confine_this_thread(own_cpus);
}

}  // namespace varve
