#pragma once

#include <cstdint>
#include <cstring>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "format/metadata.h"
#include "format/tensor.h"

namespace varve {

class WeightsFile;

/// A line in a GGUF file's list of tensors.
struct GgufEntry {
  std::string name;
  std::uint32_t type_id;  // ggml's number, which may be none of `WeightType`
  Shape shape;
  std::uint64_t offset;      // from the start of the file
  std::uint64_t size_bytes;  // zero if ggml's type is unknown to us
};

/// One GGUF file, whatever it holds. For a model, use `ModelFile`.
class GgufFile {
 public:
  /// Reads the header. Fails unless every tensor lies within the file and clear of the others.
  explicit GgufFile(const std::filesystem::path& path);

  const std::filesystem::path& path() const;
  const Metadata& metadata() const& { return metadata_; }
  Metadata metadata() && { return std::move(metadata_); }
  /// In order of name.
  const std::vector<GgufEntry>& entries() const { return entries_; }
  /// Null if there is none.
  const GgufEntry* find(std::string_view name) const;
  /// Fails if there is none.
  const GgufEntry& entry(std::string_view name) const;

  /// Mapped, for as long as this object lives.
  std::span<const std::uint8_t> bytes(std::string_view name) const;

  /// A copy of an F32 or I32 tensor, as `float` or `int32_t`.
  template <class T>
  std::vector<T> values(std::string_view name) const {
    const std::span<const std::uint8_t> raw = bytes(name);
    std::vector<T> copy(raw.size() / sizeof(T));
    std::memcpy(copy.data(), raw.data(), copy.size() * sizeof(T));
    return copy;
  }

  /// Fails, naming the tensor, if its format is not one of `WeightType`.
  Tensor tensor(const GgufEntry& entry) const;

 private:
  std::shared_ptr<const WeightsFile> file_;
  Metadata metadata_;
  std::vector<GgufEntry> entries_;
};

}  // namespace varve
