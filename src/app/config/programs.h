#pragma once

// The parts of a config file that name other programs. Relative paths start from `folder`. Both throw Error.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "app/hook.h"
#include "server/json_field.h"
#include "server/mcp/options.h"

namespace varve::config {

// Other programs' files have `type` too. Here the other keys tell.
inline const std::vector<std::string> kServerKeys = {"command", "args", "env",      "cwd",
                                                     "url",     "type", "disabled", "headers"};
inline const std::vector<std::string> kMcpKeys = {"timeout_s", "max_result_chars", "max_rounds"};

mcp::Options read_mcp(const Field& root, const std::filesystem::path& folder);
std::optional<Hook> read_hook(const Field& hook, const std::filesystem::path& folder);

}  // namespace varve::config
