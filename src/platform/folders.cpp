#include "platform/folders.h"

#include <cstdlib>

#include "base/error.h"

namespace varve {
namespace {

namespace fs = std::filesystem;

fs::path path_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

/// The XDG specification says to ignore a relative path.
fs::path own_folder(const char* variable, const char* under_home) {
  const fs::path chosen = path_in(variable);
  return (chosen.is_absolute() ? chosen : home_folder() / under_home) / "varve";
}

}  // namespace

fs::path home_folder() {
  fs::path home = path_in("HOME");
  if (home.empty()) fail("HOME is not set; set it to a folder where Varve may keep its files");
  return home;
}

fs::path cache_folder() { return own_folder("XDG_CACHE_HOME", ".cache"); }

fs::path state_folder() { return own_folder("XDG_STATE_HOME", ".local/state"); }

fs::path program_path() { return fs::read_symlink("/proc/self/exe"); }

}  // namespace varve
