#pragma once

#include <memory>

#include "engine/activity.h"
#include "engine/inventory.h"
#include "server/journal.h"
#include "server/served_model.h"

namespace varve {

/// One look at a model, for a monitor. It never waits for a pass or a load.
struct Readings {
  explicit Readings(ServedModel& model) : limits(model.limits()), journal(model.journal().summary()) {
    if (const std::shared_ptr<Engine> engine = model.keeper().current()) {
      loaded = true;
      activity = engine->activity();
      experts = engine->expert_statistics();
    }
  }

  Limits limits;
  Journal::Summary journal;
  bool loaded = false;
  Activity activity;
  ExpertStatistics experts;
};

/// Empty while the model is unloaded.
inline std::shared_ptr<const Inventory> inventory_of(ServedModel& model) {
  const std::shared_ptr<Engine> engine = model.keeper().current();
  return engine ? engine->inventory() : std::make_shared<Inventory>();
}

}  // namespace varve
