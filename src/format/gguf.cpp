#include "format/gguf.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"
#include "format/weights_file.h"

namespace varve {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::uint32_t kVersion = 3;
constexpr std::uint64_t kMostHeaderBytes = 64 << 20;  // six times Flash-Next's
constexpr std::uint64_t kMostEntries = 1 << 16;       // keys, and likewise tensors
constexpr std::uint64_t kMostListItems = 1 << 22;
constexpr std::uint64_t kMostNameBytes = 1024;
constexpr std::uint32_t kMostDimensions = 4;

enum class ValueType : std::uint32_t { kU8, kI8, kU16, kI16, kU32, kI32, kF32, kBool, kText, kList, kU64, kI64, kF64 };

struct GgmlType {
  std::uint32_t id;
  const char* name;
  int block_values;
  int block_bytes;
};

/// Types that we can list but not compute with.
constexpr std::array<GgmlType, 11> kOtherTypes = {{{9, "Q8_1", 32, 36},
                                                   {15, "Q8_K", 256, 292},
                                                   {24, "I8", 1, 1},
                                                   {25, "I16", 1, 2},
                                                   {26, "I32", 1, 4},
                                                   {27, "I64", 1, 8},
                                                   {28, "F64", 1, 8},
                                                   {34, "TQ1_0", 256, 54},
                                                   {35, "TQ2_0", 256, 66},
                                                   {40, "NVFP4", 64, 36},
                                                   {41, "Q1_0", 128, 18}}};

std::optional<GgmlType> find_ggml_type(std::uint32_t id) {
  if (const WeightTypeInfo* info = find_weight_type(id)) {
    return GgmlType{id, info->name, info->block_weights, info->block_bytes};
  }
  const auto found = std::ranges::find(kOtherTypes, id, &GgmlType::id);
  if (found == kOtherTypes.end()) return std::nullopt;
  return *found;
}

[[noreturn]] void damaged(const WeightsFile& file, const std::string& fault) {
  fail("{} is damaged: {}. Download it again.", file.path().string(), fault);
}

/// Walks the header. Nothing is allocated for a count until the file is known to be long enough for it.
class HeaderReader {
 public:
  explicit HeaderReader(const WeightsFile& file) : file_(file) {}

  std::uint64_t position() const { return position_; }

  void signature() {
    const std::span<const std::uint8_t> bytes = file_.bytes();
    constexpr std::string_view kMagic = "GGUF";
    if (bytes.size() < kMagic.size() || !std::ranges::equal(take(kMagic.size()), kMagic)) {
      fail("{} is not a GGUF file. Give a .gguf file, or a Hugging Face folder with config.json in it.",
           file_.path().string());
    }
    const auto version = scalar<std::uint32_t>();
    if (version != kVersion) {
      fail("{} is GGUF version {}, and Varve reads little-endian version {}. Download a current conversion.",
           file_.path().string(), version, kVersion);
    }
  }

  std::uint64_t count(std::string_view things, std::uint64_t most) {
    const auto claimed = scalar<std::uint64_t>();
    if (claimed > most) damaged(file_, message("it claims {} {}, and the limit is {}", claimed, things, most));
    return claimed;
  }

  void key_into(Metadata& metadata) {
    std::string key = name();
    if (metadata.contains(key)) damaged(file_, message("the key '{}' occurs twice", key));
    const auto type = scalar<ValueType>();
    Metadata::Value value =
        type == ValueType::kList ? values<true>(scalar<ValueType>(), key) : values<false>(type, key);
    metadata.set(std::move(key), std::move(value));
  }

  /// Its offset still counts from the start of the data.
  GgufEntry entry() {
    GgufEntry entry{.name = name()};
    const auto dimensions = scalar<std::uint32_t>();
    if (dimensions < 1 || dimensions > kMostDimensions) {
      damaged(file_, message("the tensor '{}' has {} dimensions", entry.name, dimensions));
    }
    entry.shape.resize(dimensions);
    for (std::int64_t& size : entry.shape) size = scalar<std::int64_t>();
    entry.type_id = scalar<std::uint32_t>();
    entry.offset = scalar<std::uint64_t>();

    const std::optional<GgmlType> type = find_ggml_type(entry.type_id);
    const std::optional<std::uint64_t> elements = element_count(entry.shape);
    if (!elements || (type && entry.shape[0] % type->block_values != 0)) {
      damaged(file_, message("the tensor '{}' cannot have the shape {}", entry.name, shape_text(entry.shape)));
    }
    if (type) entry.size_bytes = *elements / type->block_values * type->block_bytes;
    return entry;
  }

 private:
  void expect(std::uint64_t bytes) const {
    if (bytes > kMostHeaderBytes - position_) {
      damaged(file_, message("its header runs past the limit of {} bytes", kMostHeaderBytes));
    }
    if (position_ + bytes > file_.bytes().size()) {
      fail("{} is cut short: it ends within its header, after {} bytes. Finish the download, or download it again.",
           file_.path().string(), file_.bytes().size());
    }
  }

  std::span<const std::uint8_t> take(std::uint64_t bytes) {
    expect(bytes);
    position_ += bytes;
    return file_.bytes().subspan(position_ - bytes, bytes);
  }

  std::string characters(std::uint64_t bytes) { return {reinterpret_cast<const char*>(take(bytes).data()), bytes}; }
  std::string name() { return characters(count("bytes in a name", kMostNameBytes)); }

  template <class T>
  T scalar() {
    if constexpr (std::is_same_v<T, std::string>) {
      return characters(scalar<std::uint64_t>());
    } else {
      T value;
      std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
      return value;
    }
  }

  template <bool kList, class Stored, class Held>
  Metadata::Value widened() {
    if constexpr (kList) {
      const std::uint64_t items = count("items in a list", kMostListItems);
      expect(items * std::min(sizeof(Stored), sizeof(std::uint64_t)));
      std::vector<Held> list(items);
      for (Held& item : list) item = static_cast<Held>(scalar<Stored>());
      return list;
    } else {
      return static_cast<Held>(scalar<Stored>());
    }
  }

  template <bool kList>
  Metadata::Value values(ValueType type, const std::string& key) {
    switch (type) {
      case ValueType::kBool:
      case ValueType::kU8:
        return widened<kList, std::uint8_t, std::int64_t>();
      case ValueType::kI8:
        return widened<kList, std::int8_t, std::int64_t>();
      case ValueType::kU16:
        return widened<kList, std::uint16_t, std::int64_t>();
      case ValueType::kI16:
        return widened<kList, std::int16_t, std::int64_t>();
      case ValueType::kU32:
        return widened<kList, std::uint32_t, std::int64_t>();
      case ValueType::kI32:
        return widened<kList, std::int32_t, std::int64_t>();
      case ValueType::kU64:
      case ValueType::kI64:
        return widened<kList, std::int64_t, std::int64_t>();
      case ValueType::kF32:
        return widened<kList, float, double>();
      case ValueType::kF64:
        return widened<kList, double, double>();
      case ValueType::kText:
        return widened<kList, std::string, std::string>();
      default:
        damaged(file_, message("the key '{}' has a value of type {}", key, static_cast<std::uint32_t>(type)));
    }
  }

  const WeightsFile& file_;
  std::uint64_t position_ = 0;
};

/// Makes offsets count from the start of the file, and checks that the tensors are aligned, apart and inside it.
void place_entries(std::vector<GgufEntry>& entries, const WeightsFile& file, std::uint64_t header_bytes,
                   std::int64_t alignment) {
  constexpr std::uint64_t kMostOffset = std::uint64_t{1} << 56;
  if (alignment > (1 << 30) || !std::has_single_bit(static_cast<std::uint64_t>(std::max<std::int64_t>(alignment, 0)))) {
    damaged(file, message("general.alignment is {}", alignment));
  }
  const std::uint64_t data_start = round_up<std::uint64_t>(header_bytes, alignment);
  std::ranges::sort(entries, {}, &GgufEntry::offset);
  std::uint64_t end = 0;
  for (GgufEntry& entry : entries) {
    if (entry.offset > kMostOffset || entry.offset % alignment != 0) {
      damaged(file, message("the tensor '{}' cannot be at offset {}", entry.name, entry.offset));
    }
    entry.offset += data_start;
    if (entry.offset < end) damaged(file, message("the tensor '{}' overlaps another", entry.name));
    end = entry.offset + entry.size_bytes;
  }
  refuse_truncated(file, end);
}

}  // namespace

GgufFile::GgufFile(const std::filesystem::path& path)
    : file_(std::make_shared<WeightsFile>(path)), metadata_(path.string()) {
  HeaderReader header(*file_);
  header.signature();
  const std::uint64_t tensors = header.count("tensors", kMostEntries);
  const std::uint64_t keys = header.count("keys", kMostEntries);
  for (std::uint64_t i = 0; i < keys; ++i) header.key_into(metadata_);
  for (std::uint64_t i = 0; i < tensors; ++i) entries_.push_back(header.entry());
  place_entries(entries_, *file_, header.position(), metadata_.integer_or("general.alignment", 32));

  std::ranges::sort(entries_, {}, &GgufEntry::name);
  const auto twice = std::ranges::adjacent_find(entries_, {}, &GgufEntry::name);
  if (twice != entries_.end()) damaged(*file_, message("the tensor '{}' occurs twice", twice->name));
}

const std::filesystem::path& GgufFile::path() const { return file_->path(); }

const GgufEntry* GgufFile::find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(entries_, name, std::less<>(), &GgufEntry::name);
  return found != entries_.end() && found->name == name ? &*found : nullptr;
}

const GgufEntry& GgufFile::entry(std::string_view name) const {
  const GgufEntry* found = find(name);
  if (found == nullptr) fail("{} lacks the tensor '{}'.", path().string(), name);
  return *found;
}

std::span<const std::uint8_t> GgufFile::bytes(std::string_view name) const {
  const GgufEntry& found = entry(name);
  return file_->bytes().subspan(found.offset, found.size_bytes);
}

Tensor GgufFile::tensor(const GgufEntry& entry) const {
  const WeightTypeInfo* info = find_weight_type(entry.type_id);
  if (info == nullptr) {
    const std::optional<GgmlType> type = find_ggml_type(entry.type_id);
    fail("{}: the tensor '{}' has the format {} (id {}), which Varve cannot run. Download another quantisation.",
         path().string(), entry.name, type ? type->name : "unknown", entry.type_id);
  }
  return {entry.name, info->type, entry.shape, file_range(file_, entry.offset, entry.size_bytes)};
}

}  // namespace varve
