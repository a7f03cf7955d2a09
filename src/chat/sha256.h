#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace varve {

/// Over bytes that arrive in pieces.
class Sha256 {
 public:
  struct State;

  Sha256();

  void add(std::string_view bytes);

  /// Of the bytes so far.
  std::array<std::uint8_t, 32> bytes() const;
  /// The same in lower-case hexadecimal.
  std::string digest() const;
  std::uint64_t size() const { return size_; }

 private:
  std::unique_ptr<State, void (*)(State*)> state_;
  std::uint64_t size_ = 0;
};

}  // namespace varve
