#include <cstdlib>

#include "support/system.h"

namespace varve::testing {

namespace fs = std::filesystem;

void set_variable(const char* name, const std::string& value) {
  if (value.empty()) {
    unsetenv(name);
  } else {
    setenv(name, value.c_str(), 1);
  }
}

bool is_private(const fs::path& file) {
  return fs::status(file).permissions() == (fs::perms::owner_read | fs::perms::owner_write);
}

}  // namespace varve::testing
