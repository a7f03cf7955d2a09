#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>

#include "format/tensor.h"
#include "platform/file.h"

namespace varve {

/// An open file and its mapping, shared by the tensors in it.
class WeightsFile {
 public:
  /// Fails, saying what it is instead, if the file is empty or is what a failed download leaves behind.
  explicit WeightsFile(const std::filesystem::path& path);

  const File& file() const { return file_; }
  const std::filesystem::path& path() const { return file_.path(); }
  std::span<const std::uint8_t> bytes() const { return mapping_.bytes(); }

 private:
  File file_;
  MappedFile mapping_;
};

/// Fails if `start`, the first bytes of the file, are those of a Git LFS pointer or of a web page, or if there are
/// none.
void refuse_failed_download(const std::filesystem::path& path, std::string_view start);

/// Fails with the two sizes if the file ends before `needed_bytes`.
void refuse_truncated(const WeightsFile& file, std::uint64_t needed_bytes);

/// A range of a file, which must lie within it.
std::shared_ptr<const TensorSource> file_range(std::shared_ptr<const WeightsFile> file, std::uint64_t offset,
                                               std::uint64_t size_bytes);

}  // namespace varve
