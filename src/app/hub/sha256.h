#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace varve::hub {

/// FIPS 180-4, over bytes that arrive in pieces.
class Sha256 {
 public:
  void add(std::string_view bytes);

  /// Of the bytes so far, in lower-case hexadecimal.
  std::string digest() const;
  std::uint64_t size() const { return size_; }

 private:
  void compress();

  std::array<std::uint32_t, 8> state_ = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                         0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
  std::array<std::uint8_t, 64> block_{};
  std::uint64_t size_ = 0;
};

}  // namespace varve::hub
