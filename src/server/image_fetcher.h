#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "server/image_options.h"

namespace varve {

inline constexpr std::size_t kMaxImageBytes = std::size_t{64} << 20;  // of one request's files together

/// Gets the image files of one request.
class ImageFetcher {
 public:
  /// A download fails soon after `wanted` turns false.
  explicit ImageFetcher(const ImagePlaces& places, std::function<bool()> wanted = {})
      : places_(places), wanted_(std::move(wanted)) {}

  /// From a data URL, a web address or a path. Throws Error, with a message that follows a name for the image.
  std::string fetch(std::string_view address);

 private:
  std::string from_data_url(std::string_view url);
  std::string download(const std::string& url);
  std::string read(std::string_view path);
  void count(std::size_t bytes);

  const ImagePlaces& places_;
  std::function<bool()> wanted_;
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  std::size_t bytes_ = 0;
};

}  // namespace varve
