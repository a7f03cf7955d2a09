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
  if (const fs::path chosen = path_in(variable); chosen.is_absolute()) return chosen / "varve";
  const fs::path home = path_in("HOME");
  if (home.empty()) fail("HOME is not set; set it, or {}, to a folder where Varve may keep its files", variable);
  return home / under_home / "varve";
}

}  // namespace

fs::path cache_folder() { return own_folder("XDG_CACHE_HOME", ".cache"); }

fs::path state_folder() { return own_folder("XDG_STATE_HOME", ".local/state"); }

}  // namespace varve
