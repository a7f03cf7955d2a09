#include "platform/folders.h"

#include <cstdlib>

#include "base/error.h"

namespace varve {
namespace {

namespace fs = std::filesystem;

#ifdef _WIN32
constexpr const char* kHome = "USERPROFILE";
constexpr LibraryPath kLibraryPath{"PATH", ";"};
#else
constexpr const char* kHome = "HOME";
constexpr LibraryPath kLibraryPath{"LD_LIBRARY_PATH", ":"};
#endif

fs::path path_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

}  // namespace

fs::path user_folder(const char* variable, const char* under_home) {
  // The XDG specification says to ignore a relative path.
  if (fs::path chosen = path_in(variable); chosen.is_absolute()) return chosen;
  const fs::path home = path_in(kHome);
  if (home.empty()) fail("{} is not set; set it, or {}, to a folder where Varve may keep its files", kHome, variable);
  return home / under_home;
}

fs::path cache_folder() { return user_folder("XDG_CACHE_HOME", ".cache") / "varve"; }

fs::path state_folder() { return user_folder("XDG_STATE_HOME", ".local/state") / "varve"; }

LibraryPath library_path() { return kLibraryPath; }

}  // namespace varve
