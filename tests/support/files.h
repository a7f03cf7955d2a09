#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

namespace varve::testing {

/// A file under tests/fixtures. Tests run from the root of the checkout.
std::filesystem::path fixture(std::string_view name);

/// A fixture that is too large for the repository, or not ours to ship. Tests skip without it.
std::optional<std::filesystem::path> external_fixture(std::string_view name);

/// A new, empty folder that is removed with this object.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace varve::testing
