#include "engine/encoder_source.h"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "format/gguf_set.h"
#include "model/vision/config.h"
#include "model/vision/encoder.h"
#include "text/utf8.h"

namespace varve {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> candidates_near(const fs::path& model) {
  constexpr std::string_view kPrefix = "mmproj-";
  std::error_code ignored;
  const fs::path whole = fs::absolute(model, ignored).lexically_normal();
  const fs::path folder = fs::is_directory(whole, ignored) ? whole : whole.parent_path();
  const std::string model_name = to_lower(whole.filename().string());

  std::vector<std::tuple<bool, std::ptrdiff_t, fs::path>> ranked;
  for (const fs::path& place : encoder_folders(folder)) {
    for (const fs::path& path : fs::directory_iterator(place, ignored)) {
      if (!names_an_encoder(path)) continue;
      std::string name = to_lower(path.filename().string());
      if (name.starts_with(kPrefix)) name.erase(0, kPrefix.size());
      ranked.emplace_back(place != folder, name.begin() - std::ranges::mismatch(name, model_name).in1, path);
    }
  }
  std::ranges::sort(ranked);
  std::vector<fs::path> paths;
  for (auto& [above, unlikeness, path] : ranked) paths.push_back(std::move(path));
  return paths;
}

ModelFile open_encoder(const fs::path& path, const ModelConfig& config) {
  ModelFile file = ModelFile::open(path);
  const int width = VisionConfig::read(file).output_width;
  if (width != config.width) {
    fail("{} is another model's image encoder: it gives rows of {}, and this model takes {}", path.string(), width,
         config.width);
  }
  if (config.rotary.sections[1] == 0)
    fail("{} is of no use to a model that has no positions for images", path.string());
  return file;
}

}  // namespace

EncoderSource find_encoder(const ModelFile& model, const ModelConfig& config, const FileChoice& choice) {
  if (choice.kind == FileChoice::Kind::kNone) return {.lack = "--mmproj"};
  if (choice.kind == FileChoice::Kind::kFile) return {.file = open_encoder(choice.file, config)};
  std::string lack;
  for (const fs::path& path : candidates_near(model.path())) {
    try {
      return {.file = open_encoder(path, config)};
    } catch (const Error& error) {
      if (lack.empty()) lack = error.what();
    }
  }
  return {.lack = lack.empty() ? "no encoder was found; --mmproj names one" : lack};
}

Choice describe_encoder(const EncoderSource& source, const PlanOptions& options) {
  if (!source.file) return {"images", "none", source.lack};
  const int tokens = options.most_image_tokens.value_or(kUsualMostImageTokens);
  return {"images", message("up to {} tokens each", tokens),
          message("{}, which borrows up to {} while it runs", source.file->path().filename().string(),
                  byte_count(VisionEncoder::workspace_bytes(VisionConfig::read(*source.file), tokens)))};
}

}  // namespace varve
