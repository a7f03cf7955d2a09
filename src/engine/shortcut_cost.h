#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/agreement.h"
#include "engine/load.h"

namespace varve {

struct ShortcutCost {
  std::string option;   // as it would be typed, without the dashes
  Agreement agreement;  // with the same path without it
};

/// Loads the model without shortcuts and with f16 pages, then once with each of `options.shortcuts`, and with int8
/// pages if `options.kv` says so. Each time it reads `tokens`, of which there are at least two: the first part as a
/// prompt, and the rest, which is compared, in windows as a reply is.
std::vector<ShortcutCost> measure_shortcuts(const ModelFile& file, LoadOptions options, std::span<const TokenId> tokens,
                                            const DeviceMaker& make_device = {});

}  // namespace varve
