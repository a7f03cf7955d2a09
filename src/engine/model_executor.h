#pragma once

#include <memory>

#include "base/log.h"
#include "engine/executor.h"
#include "engine/load.h"

namespace varve {

/// Plans and loads the model in `file`. The calling thread becomes the model's.
std::unique_ptr<Executor> load_executor(const ModelFile& file, const LoadOptions& options,
                                        const Progress& progress = {}, const DeviceMaker& make_device = {});

/// For a model that was loaded on the calling thread. With `claims_folder`, it keeps off the cores of the other servers
/// that use that folder.
std::unique_ptr<Executor> make_executor(std::unique_ptr<LoadedModel> loaded,
                                        const std::filesystem::path& claims_folder = {});

}  // namespace varve
