#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "platform/child_process.h"

namespace varve::mcp {

/// A server that speaks streamable HTTP.
struct Endpoint {
  std::string url;
  std::map<std::string, std::string> headers;
};

struct ServerEntry {
  std::string name;
  std::variant<Program, Endpoint> place;
  bool disabled = false;
};

/// The servers of the Model Context Protocol whose tools the web chat may use.
struct Options {
  std::vector<ServerEntry> servers;
  std::chrono::duration<double> timeout{60};  // for a start, and for a call
  std::size_t max_result_chars = 20'000;
  int max_rounds = 8;  // of calls in one answer; the page keeps to it
};

}  // namespace varve::mcp
