#include "chat/image_file.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"
#include "chat/sha256.h"
#include "text/utf8.h"

namespace varve {

using Complaint = std::array<char, 200>;

// In cmake/rust/images.rs.
extern "C" {
bool varve_image_measure(const char* file, std::size_t size, std::uint32_t* sides, Complaint* why);
bool varve_image_decode(const char* file, std::size_t size, std::uint8_t* rgb, std::size_t pixels, Complaint* why);
std::ptrdiff_t varve_base64_decode(const char* text, std::size_t size, char* bytes);
}

namespace {

[[noreturn]] void refuse(const Complaint& why) {
  fail("is not a sound PNG, JPEG, WebP or GIF image ({})", trim(valid_utf8(why.data())));
}

}  // namespace

ImageFile::ImageFile(std::string bytes) : bytes_(std::move(bytes)) {
  if (bytes_.empty()) fail("is empty");
  std::array<std::uint32_t, 2> sides{};
  if (Complaint why{}; !varve_image_measure(bytes_.data(), bytes_.size(), sides.data(), &why)) refuse(why);
  const std::uint64_t shorter = std::ranges::min(sides), longer = std::ranges::max(sides);
  if (shorter == 0) fail("has no pixels");
  if (shorter * longer > kMaxImagePixels) {
    fail("has {} x {} pixels, and the limit is {} in all; scale it down", sides[0], sides[1], kMaxImagePixels);
  }
  if (longer > shorter * kMaxImageAspect) {
    fail("has {} x {} pixels, and one side may be at most {} times the other", sides[0], sides[1], kMaxImageAspect);
  }
  width_ = static_cast<int>(sides[0]);
  height_ = static_cast<int>(sides[1]);
}

std::array<std::uint32_t, 8> ImageFile::digest(std::string_view context) const {
  Sha256 sum;
  sum.add(context);
  sum.add(bytes_);
  return std::bit_cast<std::array<std::uint32_t, 8>>(sum.bytes());
}

Picture ImageFile::decode() const {
  const std::size_t pixels = static_cast<std::size_t>(width_) * height_;
  Picture picture{width_, height_, std::vector<std::uint8_t>(3 * pixels)};
  if (Complaint why{}; !varve_image_decode(bytes_.data(), bytes_.size(), picture.rgb.data(), pixels, &why)) refuse(why);
  return picture;
}

std::optional<std::string> from_base64(std::string text) {
  std::erase_if(text, [](char letter) { return letter == '\n' || letter == '\r' || letter == ' ' || letter == '\t'; });
  std::string bytes(text.size() + 3, '\0');
  const std::ptrdiff_t size = varve_base64_decode(text.data(), text.size(), bytes.data());
  if (size < 0) return std::nullopt;
  bytes.resize(size);
  return bytes;
}

}  // namespace varve
