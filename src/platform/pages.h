#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace varve {

inline constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

/// Zeroed memory straight from the system, aligned to a huge page and made of huge pages where the system agrees.
/// It costs nothing until it is touched.
class Pages {
 public:
  Pages() = default;
  explicit Pages(std::size_t bytes);
  ~Pages();
  Pages(Pages&& other) noexcept;
  Pages& operator=(Pages&& other) noexcept;

  std::uint8_t* data() const { return bytes_.data(); }
  std::size_t size() const { return bytes_.size(); }
  std::span<std::uint8_t> bytes() const { return bytes_; }

 private:
  std::span<std::uint8_t> bytes_;
};

}  // namespace varve
