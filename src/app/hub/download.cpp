#include "app/hub/download.h"

#include <fstream>
#include <thread>
#include <vector>

#include "app/hub/http.h"
#include "app/hub/sha256.h"
#include "platform/file.h"

namespace varve::hub {
namespace {

namespace fs = std::filesystem;

constexpr int kMostFruitlessAttempts = 5;

/// Named for its contents, so that the start of one release is never joined to the end of another.
fs::path partial_path(const RemoteFile& file, fs::path target) {
  return target += message(".{}-{}.part", file.size, file.sha256.substr(0, 12));
}

/// The sum of up to `file.size` bytes that are on the disk already.
Sha256 sum_of(const fs::path& path, const RemoteFile& file, const Progress& progress) {
  Sha256 sum;
  std::ifstream in(path, std::ios::binary);
  std::vector<char> buffer(1 << 20);
  while (in && sum.size() < file.size) {
    in.read(buffer.data(),
            static_cast<std::streamsize>(std::min<std::uint64_t>(buffer.size(), file.size - sum.size())));
    sum.add({buffer.data(), static_cast<std::size_t>(in.gcount())});
    progress(sum.size(), file.size);
  }
  return sum;
}

bool has_size(const fs::path& path, std::uint64_t size) {
  std::error_code missing;
  return fs::file_size(path, missing) == size;
}

bool is_right(const Sha256& sum, const RemoteFile& file) { return file.sha256.empty() || sum.digest() == file.sha256; }

/// Writes each byte at its own offset rather than appending, so two processes with one download do each other no harm.
void fetch_rest(const Settings& settings, const std::string& url, const RemoteFile& file, const fs::path& partial,
                Sha256& sum, const Progress& progress) {
  std::ofstream(partial, std::ios::app).close();
  std::fstream out(partial, std::ios::in | std::ios::out | std::ios::binary);
  out.seekp(static_cast<std::streamoff>(sum.size()));
  const auto check_written = [&] {
    if (!out) fail("cannot write {}: {}", partial.string(), system_reason());
  };
  check_written();

  for (int fruitless = 0; sum.size() < file.size;) {
    const std::uint64_t before = sum.size();
    try {
      http_get(settings, url, before, [&](std::string_view bytes) {
        if (bytes.size() > file.size - sum.size()) fail("{} is longer than the {} bytes listed", url, file.size);
        out << bytes;
        check_written();
        sum.add(bytes);
        progress(sum.size(), file.size);
      });
      if (sum.size() < file.size) throw Interruption(message("{} ended at byte {} of {}", url, sum.size(), file.size));
    } catch (const Interruption& interruption) {
      fruitless = sum.size() > before ? 0 : fruitless + 1;
      if (fruitless == kMostFruitlessAttempts) fail("{}; run this again to resume", interruption.what());
      log_warning("{}; trying again", interruption.what());
      std::this_thread::sleep_for(settings.retry_pause * (1 << fruitless));
    }
  }
  out.close();
  check_written();
}

}  // namespace

void download(const Settings& settings, const std::string& repository, const RemoteFile& file, const fs::path& target,
              const Progress& progress) {
  if (has_size(target, file.size) && is_right(sum_of(target, file, progress), file)) return;

  const std::string url =
      message("{}/{}/resolve/main/{}", settings.endpoint, repository, percent_encoded(file.path, "/-_."));
  const fs::path partial = partial_path(file, target);
  fs::create_directories(target.parent_path());
  Sha256 sum = sum_of(partial, file, progress);
  fetch_rest(settings, url, file, partial, sum, progress);
  if (!is_right(sum, file)) {
    fs::remove(partial);
    fail("{} arrived damaged: its SHA-256 is {}, not {}; run this again to fetch it afresh", url, sum.digest(),
         file.sha256);
  }

  std::error_code error;
  fs::rename(partial, target, error);
  const bool done_by_another = error == std::errc::no_such_file_or_directory && has_size(target, file.size);
  if (error && !done_by_another) fail("cannot write {}: {}", target.string(), error.message());
}

std::uint64_t bytes_to_download(const RemoteFile& file, const fs::path& target) {
  if (has_size(target, file.size)) return 0;
  std::error_code missing;
  const std::uint64_t fetched = fs::file_size(partial_path(file, target), missing);
  return missing ? file.size : file.size - std::min(fetched, file.size);
}

}  // namespace varve::hub
