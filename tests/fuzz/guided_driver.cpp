// libFuzzer's entry points.

#include <cstdint>
#include <filesystem>
#include <span>

#include "fuzz/fuzz_target.h"
#include "support/gguf_writer.h"

/// Puts the seeds in the first corpus folder that is named.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  for (const std::filesystem::path folder : std::span(*arguments, *count).subspan(1)) {
    if (!std::filesystem::is_directory(folder)) continue;
    int number = 0;
    for (const std::string& seed : varve::testing::fuzz_seeds()) {
      varve::testing::write_bytes(folder / ("seed-" + std::to_string(number++)), seed);
    }
    break;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  varve::testing::fuzz_one({reinterpret_cast<const char*>(bytes), size});
  return 0;
}
