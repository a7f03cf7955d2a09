#include "engine/verify_encoder.h"

#include <algorithm>
#include <random>

#include "base/relative_error.h"
#include "cpu/reference/reference_device.h"
#include "tiers/host_residence.h"

namespace varve {

Picture noise_picture(int width, int height) {
  Picture picture{width, height, std::vector<std::uint8_t>(std::size_t{kColours} * width * height)};
  std::minstd_rand random(width + height);
  std::ranges::generate(picture.rgb, [&] { return static_cast<std::uint8_t>(random() >> 8); });
  return picture;
}

double worst_row_error(std::span<const float> got, std::span<const float> expected, std::size_t width) {
  require(got.size() == expected.size(), "both have as many rows");
  double worst = 0;
  for (std::size_t row = 0; row < got.size(); row += width) {
    worst = std::max(worst, relative_error(got.subspan(row, width), expected.subspan(row, width)));
  }
  return worst;
}

double encoder_error(VisionEncoder& encoder, cpu::WorkerPool& pool) {
  constexpr int kAcross = 9, kDown = 5;  // tokens, which fill no kernel's last tile
  const VisionConfig& config = encoder.config();
  const Picture picture = noise_picture(kAcross * config.token_pixels(), kDown * config.token_pixels());

  cpu::ReferenceDevice device(&pool);
  HostResidence residence(device, pool, VisionEncoder::workspace_bytes(config, kAcross * kDown));
  residence.open();
  const std::vector<float> expected = VisionEncoder(encoder.file(), residence, pool).encode(picture);
  const std::vector<float> got = encoder.encode(picture);
  return worst_row_error(got, expected, config.output_width);
}

}  // namespace varve
