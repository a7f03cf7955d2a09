#include "app/run_program.h"

#include <cstdio>
#include <exception>

#include "app/command_line.h"
#include "base/log.h"

namespace varve {

int run_program(const std::vector<std::string>& words) {
  try {
    const std::vector<std::string> arguments(words.begin() + 1, words.end());
    const int status = run_command(parse_command_line(arguments, words.front()));
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) fail("cannot write to standard output");
    return status;
  } catch (const std::exception& error) {
    log_info("error: {}", error.what());
    return 1;
  }
}

}  // namespace varve
