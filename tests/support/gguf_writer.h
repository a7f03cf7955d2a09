#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "format/metadata.h"
#include "format/tensor.h"

namespace varve::testing {

/// The contents of a GGUF file, to change and write out. It checks nothing, so it makes bad files as readily as good.
struct GgufWriter {
  struct Stored {
    std::uint32_t type_id;
    Shape shape;
    std::vector<std::uint8_t> bytes;
  };

  /// Everything in an existing file.
  static GgufWriter copy_of(const std::filesystem::path& path);

  void add_floats(const std::string& name, Shape shape, const std::vector<float>& values);

  std::string serialise() const;
  /// Returns `path`.
  std::filesystem::path write(const std::filesystem::path& path) const;

  Metadata::Entries keys;
  std::map<std::string, Stored> tensors;
};

/// Creates or replaces the file, and returns `path`.
std::filesystem::path write_bytes(const std::filesystem::path& path, std::string_view bytes);

}  // namespace varve::testing
