#include "chat/image_scaling.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace varve {
namespace {

constexpr int kChannels = 3;

/// Keys' kernel with a = -0.5.
double cubic(double distance) {
  const double x = std::abs(distance);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

/// How the pixels of a line make those of a longer or shorter one. Its weights are rounded as torchvision's are.
class Filter {
 public:
  /// The neighbours that make one pixel.
  struct Taps {
    int first;
    std::vector<std::int16_t> weights;
  };

  Filter(int from, int to) {
    const double step = static_cast<double>(from) / to, stretch = std::max(step, 1.0);
    const auto edge = [&](double at) { return std::clamp(static_cast<int>(std::lround(at)), 0, from); };
    std::vector<std::vector<double>> exact(to);
    double largest = 0;
    for (int pixel = 0; pixel < to; ++pixel) {
      const double centre = (pixel + 0.5) * step;
      taps_.push_back({edge(centre - 2 * stretch)});
      std::vector<double>& weights = exact[pixel];
      for (int at = taps_.back().first; at < edge(centre + 2 * stretch); ++at) {
        weights.push_back(cubic((at + 0.5 - centre) / stretch));
      }
      const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
      for (double& weight : weights) largest = std::max(largest, weight /= sum);
    }
    while (fixed(largest) > INT16_MAX) --bits_;
    for (int pixel = 0; pixel < to; ++pixel) {
      for (const double weight : exact[pixel]) taps_[pixel].weights.push_back(static_cast<std::int16_t>(fixed(weight)));
    }
  }

  const std::vector<Taps>& taps() const { return taps_; }
  auto to_byte() const {
    return [bits = bits_](int sum) {
      return static_cast<std::uint8_t>(std::clamp((sum + (1 << (bits - 1))) >> bits, 0, 255));
    };
  }

 private:
  long fixed(double weight) const { return std::lround(std::ldexp(weight, bits_)); }

  std::vector<Taps> taps_;
  int bits_ = 22;  // after the point: at most what leaves a sum room in an int
};

Picture blank(int width, int height) {
  return {width, height, std::vector<std::uint8_t>(static_cast<std::size_t>(width) * height * kChannels)};
}

Picture with_width(const Picture& picture, int width) {
  Picture result = blank(width, picture.height);
  const Filter filter(picture.width, width);
  const auto to_byte = filter.to_byte();
  std::uint8_t* out = result.rgb.data();
  for (std::size_t line = 0; line < picture.rgb.size(); line += picture.width * kChannels) {
    for (const Filter::Taps& taps : filter.taps()) {
      const std::uint8_t* in = &picture.rgb[line + taps.first * kChannels];
      int red = 0, green = 0, blue = 0;
      for (const int weight : taps.weights) {
        red += weight * *in++;
        green += weight * *in++;
        blue += weight * *in++;
      }
      for (const int sum : {red, green, blue}) *out++ = to_byte(sum);
    }
  }
  return result;
}

Picture with_height(const Picture& picture, int height) {
  Picture result = blank(picture.width, height);
  std::vector<int> sums(static_cast<std::size_t>(picture.width) * kChannels);
  std::uint8_t* out = result.rgb.data();
  const Filter filter(picture.height, height);
  for (const Filter::Taps& taps : filter.taps()) {
    std::ranges::fill(sums, 0);
    const std::uint8_t* in = &picture.rgb[taps.first * sums.size()];
    for (const int weight : taps.weights) {
      for (int& sum : sums) sum += weight * *in++;
    }
    out = std::ranges::transform(sums, out, filter.to_byte()).out;
  }
  return result;
}

}  // namespace

ImageGrid grid_for(int width, int height, int token_pixels, int least, int most) {
  const double unit = token_pixels, area = static_cast<double>(width) * height;
  // Halves go to the even number.
  ImageGrid grid{static_cast<int>(std::nearbyint(height / unit)), static_cast<int>(std::nearbyint(width / unit))};
  if (grid.rows * grid.columns < least) {
    const double factor = std::sqrt(least * unit * unit / area);
    grid = {static_cast<int>(std::ceil(height * factor / unit)), static_cast<int>(std::ceil(width * factor / unit))};
  }
  if (grid.rows * grid.columns > most) {
    const double factor = std::sqrt(area / (most * unit * unit));
    const auto shrunk = [&](int side) { return std::clamp(static_cast<int>(side / factor / unit), 1, most); };
    grid = {shrunk(height), shrunk(width)};
  }
  return grid;
}

Picture resized(Picture picture, int width, int height) {
  if (width != picture.width) picture = with_width(picture, width);
  return height != picture.height ? with_height(picture, height) : std::move(picture);
}

}  // namespace varve
