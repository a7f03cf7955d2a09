#include "server/vram_lender.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>
#include <vector>

#include "engine/vram_loan.h"
#include "server/json_field.h"
#include "tiers/planner/budgets.h"

namespace varve {
namespace {

constexpr int kMostMib = 1 << 24;

/// The one that is named, or else all that the model uses.
std::vector<int> cards_meant(const Field& device, const Plan& plan) {
  std::vector<int> cards;
  const std::string name = !device            ? ""
                           : device.is_text() ? device.text()
                                              : message("gpu:{}", device.integer(0, kMostCards - 1));
  for (const StagePlan& stage : plan.stages) {
    if (stage.card && (!device || name == message("gpu:{}", *stage.card))) cards.push_back(*stage.card);
  }
  if (cards.empty() && device)
    device.refuse(message("must be a card that the model uses; it runs on {}", plan.devices()));
  return cards;
}

VramReserves with_reserve(VramReserves reserves, const std::vector<int>& cards, std::optional<int> mib) {
  for (const int card : cards) {
    reserves.erase(card);
    if (mib) reserves[card] = *mib;
  }
  return reserves;
}

void check_spare(const UsualLoad& usual, const VramReserves& reserves, const std::vector<int>& cards, int mib) {
  if (cards.empty()) throw HttpError(409, "the model runs on the CPU, and has no VRAM to lend");
  const auto can_spare = [&](int each) { return usual.can_spare(with_reserve(reserves, cards, each)); };
  if (can_spare(mib)) return;
  const int most = *std::ranges::partition_point(std::views::iota(1, mib + 1), can_spare) - 1;
  throw HttpError(409, message("at most {} MiB can be left free beside the model and its context of {} tokens, not {}. "
                               "POST /unload frees all",
                               most, usual.plan.context, mib));
}

}  // namespace

std::unique_ptr<LoadedModel> VramLender::load(const ModelFile& file, const LoadOptions& options,
                                              const Progress& progress) {
  std::optional<LoadOptions> lent = state().options;
  if (lent) lent->ram_gib = options.ram_gib;  // which is reckoned at each load
  auto loaded = std::make_unique<LoadedModel>(file, lent.value_or(options), progress);

  const std::scoped_lock lock(mutex_);
  if (!lent) state_.usual = std::make_shared<UsualLoad>(UsualLoad{file, options, loaded->machine(), loaded->plan()});
  state_.taken.clear();
  for (const StagePlan& stage : loaded->plan().stages) {
    if (!stage.card) continue;
    Taken& taken = state_.taken[*stage.card];
    taken.bytes += stage.device_bytes;
    taken.left_bytes = left_of(loaded->machine().cards[*stage.card].free_bytes, taken.bytes);
  }
  return loaded;
}

HttpResponse VramLender::lend(const HttpRequest& request, EngineKeeper& keeper) {
  const JsonBody body(request.read_body());
  const Field asked = body.root()["reserve_mib"];
  if (!body.json().contains("reserve_mib")) asked.refuse("must be the MiB to leave free, or null to take them back");
  const std::optional<int> mib = asked ? std::optional(static_cast<int>(asked.integer(0, kMostMib))) : std::nullopt;

  const std::scoped_lock turn(one_change_);
  const State before = state();
  if (!before.usual && !mib) return describe(false);
  if (!before.usual) throw HttpError(409, "the model has not been loaded yet, and has no VRAM to lend");
  const std::vector<int> cards = cards_meant(body.root()["device"], before.usual->plan);
  if (mib) check_spare(*before.usual, before.reserves_mib, cards, *mib);
  VramReserves reserves = with_reserve(before.reserves_mib, cards, mib);
  std::optional<LoadOptions> options = before.usual->leaving(reserves);

  const auto limits_of = [](const std::optional<LoadOptions>& each) {
    return each ? each->vram_gib : std::vector<double>();
  };
  std::optional<EngineKeeper::Pause> pause;
  if (limits_of(options) != limits_of(before.options)) pause.emplace(keeper, request.connected);
  {
    const std::scoped_lock lock(mutex_);
    state_.reserves_mib = std::move(reserves);
    state_.options = std::move(options);
  }
  const bool reloads = pause && pause->unloaded();
  pause.reset();
  if (reloads) EngineKeeper::Lease(keeper).engine();
  return describe(keeper.current() != nullptr);
}

bool VramLender::is_in_the_way(int card, std::uint64_t bytes) const {
  const std::scoped_lock lock(mutex_);
  return !state_.usual || (state_.taken.contains(card) && state_.taken.at(card).left_bytes < bytes);
}

VramLender::State VramLender::state() const {
  const std::scoped_lock lock(mutex_);
  return state_;
}

HttpResponse VramLender::describe(bool loaded) const {
  const State now = state();
  Json devices = Json::array();
  for (const auto& [card, taken] : now.taken) {
    devices.push_back({{"device", card},
                       {"reserve_mib", now.reserves_mib.contains(card) ? Json(now.reserves_mib.at(card)) : Json()},
                       {"used_mib", loaded ? taken.bytes / kMiB : 0}});
  }
  return {.json = to_text({{"status", loaded ? "loaded" : "unloaded"}, {"devices", devices}})};
}

}  // namespace varve
