#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "format/picture.h"

namespace varve {

inline constexpr std::int64_t kMaxImagePixels = std::int64_t{1} << 26;
inline constexpr int kMaxImageAspect = 200;

/// A PNG, JPEG, WebP or GIF. The messages of its errors follow a name for it, as in "is damaged".
class ImageFile {
 public:
  /// Reads only the header. Throws Error if that is damaged, or gives a size past the limits above.
  explicit ImageFile(std::string bytes);

  /// Once it is upright.
  int width() const { return width_; }
  int height() const { return height_; }
  /// SHA-256 of `context` and the file.
  std::array<std::uint32_t, 8> digest(std::string_view context) const;

  /// The first frame, upright and on white. Throws Error.
  Picture decode() const;

 private:
  std::string bytes_;
  int width_;
  int height_;
};

/// In either alphabet, with or without padding and line breaks.
std::optional<std::string> from_base64(std::string text);

}  // namespace varve
