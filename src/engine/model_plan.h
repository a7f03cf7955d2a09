#pragma once

#include <optional>

#include "format/model_file.h"
#include "model/sizes.h"
#include "tiers/plan.h"

namespace varve {

/// `kv_type` is what the device keeps where the plan says f16.
ModelNeeds needs_of(const ModelSizes& sizes, KvType kv_type = KvType::kF16);

/// Plans for `trunk` and the drafter in `draft_file`, which becomes what is to be loaded. One that was found, not
/// asked for, is dropped if it does not fit, or if it alone would put layers on the CPU.
Plan plan_with_draft(const Machine& machine, const ModelSizes& trunk, std::optional<ModelFile>& draft_file,
                     const PlanOptions& options, KvType kv_type = KvType::kF16);

}  // namespace varve
