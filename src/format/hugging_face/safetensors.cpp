#include "format/hugging_face/safetensors.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "format/hugging_face/json_file.h"
#include "format/weights_file.h"

namespace varve::hugging_face {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr std::uint64_t kMostHeaderBytes = 32 << 20;

struct Entry {
  std::string name;
  WeightType type;
  Shape shape;
  std::uint64_t offset;  // from the end of the header
  std::uint64_t size_bytes;
};

WeightType float_type(const std::string& dtype, const std::string& tensor, const std::string& source) {
  for (const WeightTypeInfo& info : kWeightTypes) {
    if (!is_quantised(info.type) && dtype == info.name) return info.type;
  }
  fail("{}: the tensor '{}' is {}, and Varve reads safetensors in F32, F16 or BF16. For less memory, use a GGUF file.",
       source, tensor, dtype);
}

Entry read_entry(const std::string& name, const json& fields, const std::string& source) {
  try {
    Entry entry{name, float_type(fields.at("dtype").get<std::string>(), name, source), fields.at("shape").get<Shape>()};
    std::ranges::reverse(entry.shape);
    if (entry.shape.empty()) entry.shape = {1};
    const auto [begin, end] = fields.at("data_offsets").get<std::array<std::int64_t, 2>>();
    const std::optional<std::uint64_t> elements = element_count(entry.shape);
    if (elements && begin >= 0 && end >= begin && std::cmp_equal(end - begin, row_bytes(entry.type, *elements))) {
      entry.offset = begin;
      entry.size_bytes = end - begin;
      return entry;
    }
    fail("{} is damaged: the tensor '{}' of shape {} cannot lie in bytes {} to {}. Download it again.", source, name,
         shape_text(entry.shape), begin, end);
  } catch (const json::exception& error) {
    fail("{} is damaged at the tensor '{}': {}. Download it again.", source, name, error.what());
  }
}

std::string_view header_of(const WeightsFile& file) {
  std::uint64_t length = 0;
  refuse_truncated(file, sizeof length);
  std::memcpy(&length, file.bytes().data(), sizeof length);
  if (length > kMostHeaderBytes) fail("{} is not a safetensors file. Download it again.", file.path().string());
  refuse_truncated(file, sizeof length + length);
  return {reinterpret_cast<const char*>(file.bytes().data()) + sizeof length, length};
}

void read_shard(const fs::path& path, std::vector<Tensor>& tensors) {
  if (!fs::exists(path)) fail("{} is missing. Download the model's whole folder.", path.string());
  const auto file = std::make_shared<const WeightsFile>(path);
  const std::string_view header = header_of(*file);
  const json listing = parse_object(header, "The header of " + path.string());
  std::vector<Entry> entries;
  for (const auto& [name, fields] : listing.items()) {
    if (name != "__metadata__") entries.push_back(read_entry(name, fields, path.string()));
  }

  std::ranges::sort(entries, {}, &Entry::offset);
  const std::uint64_t data_start = sizeof(std::uint64_t) + header.size();
  std::uint64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.offset < end) {
      fail("{} is damaged: the tensor '{}' overlaps another. Download it again.", path.string(), entry.name);
    }
    end = entry.offset + entry.size_bytes;
  }
  refuse_truncated(*file, data_start + end);
  for (const Entry& entry : entries) {
    tensors.emplace_back(entry.name, entry.type, entry.shape,
                         file_range(file, data_start + entry.offset, entry.size_bytes));
  }
}

std::set<fs::path> shard_names(const fs::path& folder) {
  const Metadata index = read_settings_if_present(folder / "model.safetensors.index.json");
  std::set<fs::path> names;
  for (const auto& [key, value] : index.entries()) {
    if (!key.starts_with("weight_map.")) continue;
    const fs::path name = index.text(key);
    if (name != name.filename()) {
      fail("{} lists '{}', which is not a file of its own folder. Download it again.", index.source(), name.string());
    }
    names.insert(name);
  }
  if (names.empty()) names.insert("model.safetensors");
  return names;
}

}  // namespace

std::vector<Tensor> read_safetensors(const fs::path& folder) {
  std::vector<Tensor> tensors;
  for (const fs::path& name : shard_names(folder)) read_shard(folder / name, tensors);
  return tensors;
}

}  // namespace varve::hugging_face
