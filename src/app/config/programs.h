#pragma once

// The parts of a config file that name other programs. Relative paths start from `folder`. All throw Error.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "app/hook.h"
#include "server/json_field.h"
#include "server/mcp/options.h"
#include "server/painting/options.h"

namespace varve::config {

// Other programs' files have `type` too. Here the other keys tell.
inline const std::vector<std::string> kServerKeys = {"command", "args", "env",      "cwd",
                                                     "url",     "type", "disabled", "headers"};
inline const std::vector<std::string> kMcpKeys = {"timeout_s", "max_result_chars", "max_rounds"};
inline const std::vector<std::string> kImagesKeys = {
    "command", "args",       "env",      "cwd",    "lib_dirs", "diffusion_model", "vae",       "llm",     "name",
    "gpu",     "gpu_policy", "need_mib", "reload", "max_n",    "max_side",        "timeout_s", "out_dir", "keep_files"};

mcp::Options read_mcp(const Field& root, const std::filesystem::path& folder);
std::optional<Hook> read_hook(const Field& hook, const std::filesystem::path& folder);
/// `state_dir` is empty for the user's own.
std::optional<painting::Options> read_images(const Field& images, const std::filesystem::path& folder,
                                             const std::filesystem::path& state_dir);

}  // namespace varve::config
