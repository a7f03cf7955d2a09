#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "server/painting/options.h"

namespace varve {

inline constexpr std::size_t kMaxBodyBytes = std::size_t{32} << 20;

/// In place of the keys, allows an address other than loopback without any.
inline constexpr const char* kNoKey = "none";

/// What clients may cost the server. Each is far above real use.
struct HttpLimits {
  int connections = 256;
  std::size_t all_bodies_bytes = 8 * kMaxBodyBytes;  // of the requests in hand
  /// For a client that neither sends nor receives. A whole request may take this long, and a second more for each
  /// `least_bytes_a_second` of it.
  std::chrono::milliseconds patience = std::chrono::seconds(15);
  int least_bytes_a_second = 8 << 10;
};

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8080;  // 0 takes any free port

  std::vector<std::string> api_keys;         // or kNoKey alone
  std::vector<std::string> allowed_hosts;    // "name", ".name" for all below it too, or "*"
  std::vector<std::string> cors_origins;     // pages that may use the model, or "*"
  std::vector<std::string> trusted_origins;  // pages that count as the server's own, as behind a proxy

  std::vector<std::string> aliases;
  std::chrono::duration<double> idle_unload{0};  // 0 never unloads
  std::string slot_folder;                       // empty allows no saving and restoring of slots
  std::optional<painting::Options> images;
  HttpLimits limits;

  bool needs_key() const { return !api_keys.empty() && api_keys.front() != kNoKey; }
};

}  // namespace varve
