#include "app/hub/repository.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "app/hub/http.h"
#include "base/log.h"
#include "format/gguf_set.h"
#include "text/utf8.h"

namespace varve::hub {
namespace {

constexpr std::size_t kMostListingBytes = 16 << 20;
constexpr int kMostPages = 100;

/// Besides the weights, all that is read from a safetensors folder.
constexpr std::array<std::string_view, 7> kFolderFiles = {"config.json",
                                                          "generation_config.json",
                                                          "tokenizer.json",
                                                          "tokenizer_config.json",
                                                          "chat_template.jinja",
                                                          "chat_template.json",
                                                          "model.safetensors.index.json"};

/// The same on every system: no part is empty or starts with a dot, and none has a drive, a backslash or a control.
bool is_safe_path(const std::string& path) {
  const std::string rooted = "/" + path + "/";
  return rooted.find("//") == rooted.npos && rooted.find("/.") == rooted.npos &&
         std::ranges::none_of(path, [](unsigned char c) { return c < ' ' || c == '\\' || c == ':'; });
}

void add_files(std::string_view page, std::vector<RemoteFile>& files) {
  using nlohmann::json;
  for (const json& entry : json::parse(page)) {
    if (entry.at("type") != "file") continue;
    RemoteFile file{entry.at("path"), entry.at("size"), entry.value(json::json_pointer("/lfs/oid"), "")};
    // The sums of a gated repository may be masked with stars.
    if (file.sha256.find_first_not_of("0123456789abcdef") != std::string::npos) file.sha256.clear();
    if (is_safe_path(file.path)) files.push_back(std::move(file));
  }
}

std::string file_name(const RemoteFile& file) { return std::filesystem::path(file.path).filename().string(); }

using GgufModel = std::vector<RemoteFile>;  // its shards

/// Those that have all their shards.
std::vector<GgufModel> gguf_models(const std::vector<RemoteFile>& files) {
  std::vector<GgufModel> models;
  for (const RemoteFile& file : files) {
    if (!names_a_model(file.path)) continue;
    const std::vector<std::filesystem::path> shards = shard_paths(file.path);
    if (shards.front() != file.path) continue;
    GgufModel model;
    for (const std::filesystem::path& shard : shards) {
      const auto found = std::ranges::find(files, shard.generic_string(), &RemoteFile::path);
      if (found != files.end()) model.push_back(*found);
    }
    if (model.size() == shards.size()) models.push_back(std::move(model));
  }
  return models;
}

/// "F16" is not in "x-BF16.gguf", nor "Q4_K" in "x-Q4_K_M.gguf".
bool has_quantisation(const GgufModel& model, std::string_view choice) {
  const std::string path = "/" + to_lower(model.front().path);
  const std::string word = to_lower(choice);
  for (std::size_t at = path.find(word, 1); at != path.npos; at = path.find(word, at + 1)) {
    const bool starts = std::isalnum(static_cast<unsigned char>(path[at - 1])) == 0;
    if (starts && path.find_first_of("-./", at + word.size()) == at + word.size()) return true;
  }
  return false;
}

std::vector<GgufModel> matching(std::vector<GgufModel> models, const std::string& choice) {
  for (const GgufModel& model : models) {
    if (std::ranges::count(model, choice, &RemoteFile::path) > 0) return {model};
  }
  std::erase_if(models, [&](const GgufModel& model) {
    return !choice.empty() && !has_quantisation(model, choice) && std::ranges::count(model, choice, file_name) == 0;
  });
  return models;
}

/// With a draft layer and an image encoder, if the loader would find any: the smallest, but of encoders one in 16 bits.
GgufModel with_companions(GgufModel model, const std::vector<RemoteFile>& files) {
  namespace fs = std::filesystem;
  const auto add_least = [&](bool (*is_named)(const fs::path&), const std::vector<fs::path>& places, auto rank) {
    std::vector<RemoteFile> nearby = files;
    std::erase_if(nearby, [&](const RemoteFile& file) {
      return !is_named(file.path) || std::ranges::count(places, fs::path(file.path).parent_path()) == 0;
    });
    if (!nearby.empty()) model.push_back(std::ranges::min(nearby, {}, rank));
  };
  const fs::path folder = fs::path(model.front().path).parent_path();
  add_least(names_a_draft_layer, draft_folders(folder), &RemoteFile::size);
  add_least(names_an_encoder, encoder_folders(folder), [](const RemoteFile& file) {
    return std::pair(to_lower(file_name(file)).find("f16") == std::string::npos, file.size);
  });
  return model;
}

bool is_safetensors(const RemoteFile& file) {
  return file.path.starts_with("model") && file.path.ends_with(".safetensors") && file.path == file_name(file);
}

}  // namespace

std::optional<ModelId> ModelId::parse(std::string_view text) {
  const std::size_t colon = text.find(':');
  const std::string repository(text.substr(0, colon));
  if (std::ranges::count(repository, '/') != 1 || !is_safe_path(repository) ||
      percent_encoded(repository, "/-_.") != repository) {
    return std::nullopt;
  }
  return ModelId{repository, std::string(colon == text.npos ? "" : text.substr(colon + 1))};
}

std::vector<RemoteFile> list_files(const Settings& settings, const std::string& repository) {
  std::vector<RemoteFile> files;
  std::string url = message("{}/api/models/{}/tree/main?recursive=true", settings.endpoint, repository);
  for (int pages = 0; pages < kMostPages; ++pages) {
    std::string page;
    const std::string next = http_get(settings, url, {}, [&](std::string_view bytes) {
      page += bytes;
      if (page.size() > kMostListingBytes) fail("{} is larger than {}", url, byte_count(kMostListingBytes));
    });
    try {
      add_files(page, files);
    } catch (const nlohmann::json::exception&) {
      fail("{} is not a list of files; check HF_ENDPOINT", url);
    }
    // Only the query is taken, so that the token stays with the endpoint. Mirrors name the hub itself there.
    if (next.find('?') == next.npos) return files;
    url = url.substr(0, url.find('?')) + next.substr(next.find('?'));
  }
  fail("{} has more than {} pages of files", repository, kMostPages);
}

std::vector<RemoteFile> choose_files(const ModelId& id, const std::vector<RemoteFile>& files) {
  if (id.choice.empty() && std::ranges::any_of(files, is_safetensors)) {
    std::vector<RemoteFile> parts = files;
    std::erase_if(parts, [](const RemoteFile& file) {
      return !is_safetensors(file) && std::ranges::count(kFolderFiles, file.path) == 0;
    });
    return parts;
  }

  const std::vector<GgufModel> models = gguf_models(files);
  const std::vector<GgufModel> matches = matching(models, id.choice);
  if (matches.size() == 1) return with_companions(matches.front(), files);
  if (models.empty()) fail("{} holds no GGUF{} model", id.repository, id.choice.empty() ? " or safetensors" : "");

  std::string choices;
  for (const GgufModel& model : matches.empty() ? models : matches) {
    choices += message("\n  {}:{}  ({})", id.repository, model.front().path, byte_count(total_size(model)));
  }
  fail("{} has {}; name a quantisation or a file after a colon:{}", id.repository,
       matches.empty() ? "no " + id.choice : "several models", choices);
}

std::uint64_t total_size(const std::vector<RemoteFile>& files) {
  std::uint64_t bytes = 0;
  for (const RemoteFile& file : files) bytes += file.size;
  return bytes;
}

}  // namespace varve::hub
