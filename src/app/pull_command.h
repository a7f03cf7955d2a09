#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace varve {

struct PullOptions {
  std::string model;                        // empty to list the catalogue
  std::vector<std::filesystem::path> from;  // more folders that may hold its files
  std::filesystem::path machine_file;       // for the list; empty for this computer
};

/// Downloads a model and prints its path, or lists the catalogue.
int run_pull(const PullOptions& options);

}  // namespace varve
