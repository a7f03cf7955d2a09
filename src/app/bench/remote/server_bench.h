#pragma once

// Benchmarks of a server that is running, whoever made it. Each prints Markdown.

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace varve::bench {

struct Wire;

struct ServerBenchOptions {
  std::string url;  // empty for Varve's usual address
  std::vector<std::string> api_keys;
  std::string model;           // empty for the first that is listed
  std::optional<int> context;  // else the server is asked
  std::string hardware;        // likewise
  std::vector<int> sizes = {4096, 32768, 131072, 262144};
  int repeats = 3;
  int reply_tokens = 256;
  int turns = 12;  // of the agent loop
  bool quality = false;
  std::filesystem::path questions;  // empty for the built-in ones

  bool is_asked_for() const { return !url.empty() || quality; }
};

/// Numbers of tokens such as "500" or "32k", with commas between them. Throws Error.
std::vector<int> parse_sizes(std::string_view text);

struct Report {
  std::string markdown;
  bool complete = true;  // no request failed
};

/// Throws Error if the server cannot be used at all. A later failure costs only its own row.
Report measure_server(const Wire& wire, const ServerBenchOptions& options);

/// Prints that, and returns the exit status.
int run_server_bench(const ServerBenchOptions& options);

}  // namespace varve::bench
