#pragma once

#include <cstdint>
#include <string>

#include "server/json_field.h"
#include "server/painting/options.h"

namespace varve::painting {

/// What a client asks for.
struct Order {
  std::string prompt;  // with nothing in it that the program would take for a command
  int width = 1024, height = 1024;
  int count = 1;
  int steps = 8;
  std::int64_t seed = 0;  // of the first image; the others count up
  bool as_links = false;
};

/// Throws RequestError.
Order read_order(const Field& body, const Options& options);

}  // namespace varve::painting
