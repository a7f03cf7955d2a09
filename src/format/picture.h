#pragma once

#include <cstdint>
#include <vector>

namespace varve {

struct Picture {
  int width = 0;
  int height = 0;
  std::vector<std::uint8_t> rgb;  // [height, width, 3]
};

}  // namespace varve
