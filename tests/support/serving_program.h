#pragma once

// The whole program as a server, in the process of a death test. Link with app.

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <future>
#include <string>
#include <thread>
#include <vector>

#include "app/run_program.h"

namespace varve::testing {

/// 0 if the program ends first.
inline int await_port(const std::string& log_path, const std::atomic<bool>& ended) {
  for (; !ended; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    std::ifstream log(log_path);
    for (std::string line; std::getline(log, line);) {
      const std::size_t end = line.find("/v1, ready in");
      if (end != line.npos) return std::stoi(line.substr(line.rfind(':', end) + 1));
    }
  }
  return 0;
}

/// Runs `varve serve` with `arguments`, and `client` once it listens. Ends the process as the program would.
[[noreturn]] inline void serve_to(const std::function<void(int port)>& client, std::vector<std::string> arguments,
                                  const std::filesystem::path& folder) {
  const std::string log = (folder / "log").string();
  arguments.insert(arguments.begin(), {"varve", "serve", "--port=0", "--state-dir", folder.string(), "--log", log});
  std::atomic<bool> ended = false;
  std::future<void> asking = std::async(std::launch::async, [&] {
    if (const int port = await_port(log, ended); port != 0) client(port);
  });
  const int status = run_program(arguments);
  ended = true;
  asking.get();
  std::_Exit(status);
}

}  // namespace varve::testing
