#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "app/connect/edits.h"

namespace varve::connect {

/// What a client must know of a server.
struct Endpoint {
  std::string url;  // without /v1
  std::string key;
  int context;
};

struct Client {
  std::string_view name;
  std::filesystem::path (*file)();
  Edit edit;
  std::vector<Setting> (*settings)(const Endpoint& server);
  std::string_view next_step;  // {} stands for the file
  int least_context = 0;
};

/// In any case, and with or without hyphens. Throws Error.
const Client& client_named(std::string_view name);

}  // namespace varve::connect
