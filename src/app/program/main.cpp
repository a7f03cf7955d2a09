#include <cstdio>
#include <exception>
#include <string>
#include <vector>

#include "app/command_line.h"
#include "base/log.h"

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    const int status = varve::run_command(varve::parse_command_line(arguments, argv[0]));
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) varve::fail("cannot write to standard output");
    return status;
  } catch (const std::exception& error) {
    varve::log_info("error: {}", error.what());
    return 1;
  }
}
