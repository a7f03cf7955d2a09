#include "format/gguf_set.h"

#include <algorithm>
#include <cctype>
#include <set>
#include <string>
#include <utility>

#include "base/error.h"
#include "format/gguf.h"

namespace varve {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kShardEnding = "-#####-of-#####";
constexpr std::string_view kOneRelease = "Download all the shards again, from one release.";

struct ShardName {
  std::string prefix;
  int count;
};

std::optional<ShardName> parse_shard_name(const fs::path& path) {
  const std::string stem = path.stem().string();
  if (stem.size() < kShardEnding.size()) return std::nullopt;
  const std::string ending = stem.substr(stem.size() - kShardEnding.size());
  const auto fits = [](char got, char wanted) { return wanted == '#' ? got >= '0' && got <= '9' : got == wanted; };
  if (!std::ranges::equal(ending, kShardEnding, fits)) return std::nullopt;
  const int number = std::stoi(ending.substr(1));
  const int count = std::stoi(ending.substr(ending.rfind('-') + 1));
  if (number < 1 || number > count) return std::nullopt;
  return ShardName{stem.substr(0, stem.size() - ending.size()), count};
}

fs::path shard_path(const fs::path& any_shard, const ShardName& name, int number) {
  return any_shard.parent_path() /
         message("{}-{:05}-of-{:05}{}", name.prefix, number, name.count, any_shard.extension().string());
}

void check_position(const GgufFile& shard, std::size_t index, std::size_t count) {
  const std::int64_t own_index = shard.metadata().integer_or("split.no", 0);
  // Merging a set leaves the key behind with a count of zero.
  const std::int64_t own_count = std::max<std::int64_t>(shard.metadata().integer_or("split.count", 1), 1);
  if (std::cmp_equal(own_index, index) && std::cmp_equal(own_count, count)) return;
  fail("{} is shard {} of {}, but its name makes it {} of {}. Keep the published names, such as x-00001-of-{:05}.gguf.",
       shard.path().string(), static_cast<std::uint64_t>(own_index) + 1, own_count, index + 1, count, own_count);
}

void check_total(const std::vector<GgufFile>& shards, std::size_t tensors) {
  for (const GgufFile& shard : shards) {
    const std::int64_t total = shard.metadata().integer_or("split.tensors.count", static_cast<std::int64_t>(tensors));
    if (std::cmp_not_equal(total, tensors)) {
      fail("{} belongs to a set of {} tensors, but the shards here hold {}. {}", shard.path().string(), total, tensors,
           kOneRelease);
    }
  }
}

std::string lower_case_name(const fs::path& path) {
  std::string name = path.filename().string();
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  return name;
}

/// What comes before "dflash" in the name of such a drafter, which may be nothing.
std::optional<std::string> drafted_model_name(const fs::path& path) {
  const std::string name = lower_case_name(path);
  const std::size_t at = name.starts_with("dflash") ? 0 : name.find("-dflash");
  return at != std::string::npos ? std::optional(name.substr(0, at)) : std::nullopt;
}

}  // namespace

std::vector<fs::path> shard_paths(const fs::path& any_shard) {
  const std::optional<ShardName> name = parse_shard_name(any_shard);
  if (!name) return {any_shard};
  std::vector<fs::path> paths;
  for (int number = 1; number <= name->count; ++number) paths.push_back(shard_path(any_shard, *name, number));
  return paths;
}

bool names_a_model(const fs::path& path) {
  const std::string name = lower_case_name(path);
  const bool companion = names_an_encoder(path) || name.find("imatrix") != std::string::npos ||
                         name.starts_with("mtp-") || drafted_model_name(path).has_value();
  return name.ends_with(".gguf") && !name.starts_with('.') && !companion;
}

std::vector<fs::path> gguf_models_in(const fs::path& folder) {
  std::error_code error;
  const fs::directory_iterator files(folder, error);
  if (error) fail("Cannot list {}: {}.", folder.string(), error.message());
  std::set<fs::path> models;
  for (const fs::path& path : files) {
    if (!names_a_model(path)) continue;
    const std::optional<ShardName> name = parse_shard_name(path);
    models.insert(name ? shard_path(path, *name, 1) : path);
  }
  return {models.begin(), models.end()};
}

ModelFile open_gguf_set(const fs::path& any_shard) {
  const std::vector<fs::path> paths = shard_paths(any_shard);
  std::vector<GgufFile> shards;
  std::vector<Tensor> tensors;
  for (const fs::path& path : paths) {
    std::error_code error;
    if (paths.size() > 1 && !fs::exists(path, error)) {
      fail("{} is missing. It is shard {} of {}: download it into the same folder as the others.", path.string(),
           shards.size() + 1, paths.size());
    }
    const GgufFile& shard = shards.emplace_back(path);
    check_position(shard, shards.size() - 1, paths.size());
    for (const GgufEntry& entry : shard.entries()) tensors.push_back(shard.tensor(entry));
  }
  check_total(shards, tensors.size());
  return {paths.front(), std::move(shards.front()).metadata(), std::move(tensors)};
}

bool names_an_encoder(const fs::path& path) {
  const std::string name = lower_case_name(path);
  return name.find("mmproj") != std::string::npos && name.ends_with(".gguf") && !name.starts_with('.');
}

std::vector<fs::path> encoder_folders(const fs::path& folder) { return {folder, folder.parent_path()}; }

bool names_a_draft_layer(const fs::path& path) {
  return path.filename().string().starts_with("mtp-") && path.extension() == ".gguf";
}

bool names_a_block_drafter(const fs::path& path) {
  return drafted_model_name(path) && path.extension() == ".gguf" && !path.filename().string().starts_with('.');
}

bool is_named_after(const fs::path& block_drafter, const fs::path& model) {
  const std::string drafted = drafted_model_name(block_drafter).value_or("");
  return !drafted.empty() && lower_case_name(model).starts_with(drafted);
}

std::vector<fs::path> draft_folders(const fs::path& folder) {
  return {folder, folder / "MTP", (folder / ".." / "MTP").lexically_normal()};
}

}  // namespace varve
