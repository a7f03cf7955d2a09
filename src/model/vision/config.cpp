#include "model/vision/config.h"

#include <algorithm>
#include <numeric>
#include <string>

#include "base/error.h"

namespace varve {
namespace {

const std::string kPrefix = "clip.vision.";

std::array<float, kColours> colours(const Metadata& keys, const std::string& key, double least) {
  const std::vector<double>& numbers = keys.numbers(key);
  if (numbers.size() != kColours || !std::ranges::all_of(numbers, [=](double x) { return x >= least && x <= 1; })) {
    fail("{}: {} is not {} numbers from {} to 1. The file is damaged; download it again.", keys.source(), key, kColours,
         least);
  }
  return {static_cast<float>(numbers[0]), static_cast<float>(numbers[1]), static_cast<float>(numbers[2])};
}

}  // namespace

VisionConfig VisionConfig::read(const ModelFile& file) {
  const Metadata& keys = file.metadata();
  if (keys.text_or("general.architecture", "") != "clip") {
    fail("{} is not an image encoder. Those are called mmproj-*.gguf.", keys.source());
  }
  if (const std::string kind = keys.text_or("clip.projector_type", "unnamed"); kind != "qwen3vl_merger") {
    fail("{} is an image encoder of the kind '{}'; Varve runs only 'qwen3vl_merger'.", keys.source(), kind);
  }
  const auto multiple_of = [&](const char* name, int unit, int most) {
    const int value = keys.integer_within(kPrefix + name, unit, most);
    if (value % unit != 0) fail("{}: {}{} is {}, not a multiple of {}.", keys.source(), kPrefix, name, value, unit);
    return value;
  };
  multiple_of("spatial_merge_size", kMergeSide, kMergeSide);
  const int heads = multiple_of("attention.head_count", 1, 64), patch_side = multiple_of("patch_size", 8, 32);
  const VisionConfig config{.layers = multiple_of("block_count", 1, 256),
                            .width = multiple_of("embedding_length", std::lcm(16, 4 * heads), 8192),
                            .feed_forward_width = multiple_of("feed_forward_length", 1, 65'536),
                            .heads = heads,
                            .patch_side = patch_side,
                            .table_side = multiple_of("image_size", patch_side, 4096) / patch_side,
                            .output_width = multiple_of("projection_dim", 4, 65'536),
                            .epsilon = static_cast<float>(keys.number(kPrefix + "attention.layer_norm_epsilon")),
                            .mean = colours(keys, kPrefix + "image_mean", 0),
                            .deviation = colours(keys, kPrefix + "image_std", 0.001)};
  if (!(config.epsilon > 0 && config.epsilon < 1)) {
    fail("{}: {}attention.layer_norm_epsilon is {}. The file is damaged; download it again.", keys.source(), kPrefix,
         config.epsilon);
  }
  return config;
}

}  // namespace varve
