#include "format/weights_file.h"

#include <algorithm>
#include <array>
#include <string>

#include "base/error.h"

namespace varve {
namespace {

File open_weights(const std::filesystem::path& path) {
  File file(path);
  std::array<std::uint8_t, 64> buffer{};
  const auto start = std::span(buffer).first(std::min<std::uint64_t>(buffer.size(), file.size()));
  file.read(0, start);
  refuse_failed_download(path, std::string(start.begin(), start.end()));
  return file;
}

class FileRange final : public TensorSource {
 public:
  FileRange(std::shared_ptr<const WeightsFile> file, std::uint64_t offset, std::uint64_t size)
      : file_(std::move(file)), offset_(offset), size_(size) {}

  const std::filesystem::path& path() const override { return file_->path(); }
  std::optional<FilePlace> place() const override { return FilePlace{&file_->file(), offset_}; }
  void read(std::uint64_t offset, std::span<std::uint8_t> out) const override {
    file_->file().read(offset_ + offset, out);
  }
  std::span<const std::uint8_t> bytes() const override { return file_->bytes().subspan(offset_, size_); }

 private:
  std::shared_ptr<const WeightsFile> file_;
  std::uint64_t offset_;
  std::uint64_t size_;
};

}  // namespace

WeightsFile::WeightsFile(const std::filesystem::path& path) : file_(open_weights(path)), mapping_(file_) {}

void refuse_failed_download(const std::filesystem::path& path, std::string_view start) {
  if (start.empty()) fail("{} is empty. Download it again.", path.string());
  if (start.starts_with("version https://git-lfs")) {
    fail("{} is a Git LFS pointer, not the file itself. Run `git lfs pull` in its folder.", path.string());
  }
  start.remove_prefix(std::min(start.find_first_not_of(" \t\r\n"), start.size()));
  for (const std::string_view tag : {"<!DOCTYPE", "<!doctype", "<html", "<HTML", "<?xml"}) {
    if (start.starts_with(tag)) {
      fail("{} is a web page. Download the file itself: on Hugging Face its address has /resolve/, not /blob/.",
           path.string());
    }
  }
}

void refuse_truncated(const WeightsFile& file, std::uint64_t needed_bytes) {
  if (needed_bytes <= file.bytes().size()) return;
  fail("{} is cut short: it has {} bytes and needs {}. Finish the download, or download it again.",
       file.path().string(), file.bytes().size(), needed_bytes);
}

std::shared_ptr<const TensorSource> file_range(std::shared_ptr<const WeightsFile> file, std::uint64_t offset,
                                               std::uint64_t size_bytes) {
  return std::make_shared<FileRange>(std::move(file), offset, size_bytes);
}

}  // namespace varve
