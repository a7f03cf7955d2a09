#include "support/files.h"

#include <random>
#include <string>

namespace varve::testing {

namespace fs = std::filesystem;

fs::path fixture(std::string_view name) { return fs::absolute("tests/fixtures") / name; }

std::optional<fs::path> external_fixture(std::string_view name) {
  fs::path path = fs::absolute("../shared/fixtures") / name;
  if (!fs::exists(path)) return std::nullopt;
  return path;
}

TemporaryFolder::TemporaryFolder() {
  std::random_device random;
  do {
    path_ = fs::temp_directory_path() / ("varve-test-" + std::to_string(random()));
  } while (!fs::create_directory(path_));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace varve::testing
