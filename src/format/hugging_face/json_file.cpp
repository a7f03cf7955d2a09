#include "format/hugging_face/json_file.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "format/saved_text.h"
#include "format/weights_file.h"
#include "platform/file.h"

namespace varve::hugging_face {
namespace {

using nlohmann::json;

constexpr std::uint64_t kMostTextBytes = 64 << 20;
constexpr std::size_t kMostKeyBytes = 512;  // which bounds the depth too

void flatten(const json& value, const std::string& key, Metadata& settings) {
  if (key.size() > kMostKeyBytes) {
    fail("{} has a key of more than {} bytes. Download it again.", settings.source(), kMostKeyBytes);
  }
  const auto is_list_of = [&](auto is_kind) { return value.is_array() && std::ranges::all_of(value, is_kind); };
  if (value.is_object()) {
    const std::string prefix = key.empty() ? key : key + ".";
    for (const auto& [name, member] : value.items()) flatten(member, prefix + name, settings);
  } else if (value.is_boolean()) {
    settings.set(key, std::int64_t{value.get<bool>()});
  } else if (value.is_number_integer()) {
    settings.set(key, value.get<std::int64_t>());
  } else if (value.is_number()) {
    settings.set(key, value.get<double>());
  } else if (value.is_string()) {
    settings.set(key, value.get<std::string>());
  } else if (is_list_of(&json::is_number_integer)) {
    settings.set(key, value.get<std::vector<std::int64_t>>());
  } else if (is_list_of(&json::is_string)) {
    settings.set(key, value.get<std::vector<std::string>>());
  }
}

}  // namespace

std::string read_text(const std::filesystem::path& path) {
  if (!std::filesystem::exists(path)) fail("{} is missing. Download the model's whole folder.", path.string());
  if (const std::uint64_t size = File(path).size(); size > kMostTextBytes) {
    fail("{} has {} bytes, and the limit is {}. Download it again.", path.string(), size, kMostTextBytes);
  }
  std::string text = plain_text(read_file(path));
  refuse_failed_download(path, text);
  return text;
}

json parse_object(std::string_view text, const std::string& source) {
  try {
    json value = json::parse(text);
    if (!value.is_object()) fail("{} does not hold a JSON object. Download it again.", source);
    return value;
  } catch (const json::exception& error) {
    fail("{} is not valid JSON: {:.300}. Download it again.", source, error.what());
  }
}

Metadata read_settings(const std::filesystem::path& path) {
  Metadata settings(path.string());
  flatten(parse_object(read_text(path), path.string()), "", settings);
  return settings;
}

Metadata read_settings_if_present(const std::filesystem::path& path) {
  return std::filesystem::exists(path) ? read_settings(path) : Metadata(path.string());
}

}  // namespace varve::hugging_face
