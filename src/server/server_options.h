#pragma once

#include <string>

namespace varve {

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8080;      // 0 takes any free port
  std::string api_key;  // empty asks for none
};

}  // namespace varve
