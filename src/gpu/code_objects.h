#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace varve::gpu {

/// One file of kernels, compiled for one architecture and embedded in the program.
struct CodeObject {
  std::string_view architecture;
  std::span<const std::uint8_t> image;
  bool portable = false;  // it has the kernels of another such file, without what only some cards can do
};

/// Everything in gpu/kernels, for each of VARVE_GPU_ARCHS. A program may append its own before it opens a card.
std::vector<CodeObject>& code_objects();

bool has_code_for(std::string_view architecture);

}  // namespace varve::gpu
