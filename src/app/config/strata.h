#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "app/config/report.h"
#include "gpu/driver.h"
#include "server/json_field.h"

namespace varve::config {

inline constexpr int kVersion = 1;

/// Varve's own config.
struct Settings {
  Json values;
  std::map<std::string, std::string> origins;  // what Strata's file called a key
  Report report;
};

/// What a translation may ask, beside the file.
struct Surroundings {
  std::filesystem::path folder;                          // the file's
  std::function<bool(const std::string& key)> is_given;  // by the command line
  std::function<std::vector<gpu::CardInfo>(const std::vector<std::string>& lib_dirs)> cards;
  std::function<int(const std::string& model)> layers;
};

bool is_from_strata(const Json& file);

/// Each of the file's settings ends up in the values or in the report. Throws Error.
Settings translate(const Json& file, const Surroundings& surroundings);

}  // namespace varve::config
