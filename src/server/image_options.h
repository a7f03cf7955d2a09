#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace varve {

/// Where a request's images may come from, besides the request itself.
struct ImagePlaces {
  bool web = false;
  std::string folder;                                             // empty for none
  std::chrono::milliseconds patience = std::chrono::seconds(30);  // for all the downloads of one request
};

/// What a model that has an image encoder takes.
struct Sight {
  int token_pixels;  // the side of the square that a token covers
  int least_tokens;
  int most_tokens;
  std::uint64_t encoder;  // a fingerprint
  ImagePlaces places;
};

inline constexpr int kUsualLeastImageTokens = 64;

}  // namespace varve
