#include "base/error.h"

#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>

namespace varve {

std::string format_message(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

void broken_invariant(const char* expectation, std::source_location where) {
  fmt::print(stderr, "varve: internal error at {}:{}: expected that {}\n", where.file_name(), where.line(),
             expectation);
  std::abort();
}

}  // namespace varve
