#pragma once

#include <optional>

#include "format/model_file.h"
#include "model/config.h"
#include "tiers/plan_options.h"

namespace varve {

/// The file whose draft layer or block drafter is to be used with `model`, if any. Reads only headers.
///
/// A file that the user named must suit the model, or this fails. Otherwise it is the first that suits it of: a block
/// drafter beside it that is named after it; its own file; an `mtp-*.gguf` beside it, or in a folder `MTP` there or one
/// level up; `mtp/rt` and then `dflash2` of the Strata install that holds it; and any other block drafter beside it.
std::optional<ModelFile> find_draft_file(const ModelFile& model, const ModelConfig& config, const FileChoice& choice);

}  // namespace varve
