#pragma once

#include <optional>
#include <string>
#include <vector>

namespace varve {

struct ConnectOptions {
  std::string client;
  std::string url = "http://127.0.0.1:8080";
  std::vector<std::string> api_keys;  // as the server takes them; the client gets the first
  std::optional<int> context;         // else the server is asked
  bool write = false;
};

/// Prints a client's settings, or writes them into its file.
int run_connect(const ConnectOptions& options);

}  // namespace varve
