#include "app/hub/local_files.h"

#include <deque>
#include <fstream>
#include <functional>
#include <vector>

#include "app/hub/transfer_progress.h"
#include "base/log.h"

namespace varve::hub {
namespace {

namespace fs = std::filesystem;

/// Nearest first, so that a huge tree, such as a home folder, costs a second at most and hides nothing near its top.
void visit_files(const fs::path& root, const std::function<void(const fs::directory_entry&)>& visit) {
  constexpr int kMostEntries = 100'000;
  std::error_code ignored;
  std::set<fs::path> seen;  // links may form a loop
  int entries = 0;
  for (std::deque<fs::path> folders{root}; !folders.empty(); folders.pop_front()) {
    if (!seen.insert(fs::canonical(folders.front(), ignored)).second) continue;
    for (fs::directory_iterator at(folders.front(), ignored); at != fs::directory_iterator(); at.increment(ignored)) {
      if (++entries > kMostEntries) return;
      if (at->is_directory(ignored)) {
        folders.push_back(at->path());
      } else if (at->is_regular_file(ignored)) {
        visit(*at);
      }
    }
  }
}

/// A hard link outlives the other program's folder, but cannot cross disks. Windows may allow neither kind.
void link_or_copy(const fs::path& source, const fs::path& target) {
  const fs::path draft = fs::path(target) += ".link";
  fs::create_directories(target.parent_path());
  fs::remove(draft);
  std::error_code error;
  fs::create_hard_link(source, draft, error);
  if (error) fs::create_symlink(source, draft, error);
  if (error) {
    log_info("copying {}, since it cannot be linked to", source.string());
    fs::copy_file(source, draft, error);
  }
  if (!error) fs::rename(draft, target, error);
  if (!error) return;
  fs::remove(draft);
  fail("cannot write {}: {}; name {} itself as the model", target.string(), error.message(), source.string());
}

}  // namespace

bool has_size(const fs::path& path, std::uint64_t size) {
  std::error_code missing;
  return fs::file_size(path, missing) == size;
}

Sha256 sum_of(const fs::path& path, std::uint64_t most_bytes) {
  constexpr std::uint64_t kQuickBytes = 256 << 20;
  std::error_code missing;
  const std::uint64_t size = std::min<std::uint64_t>(most_bytes, fs::file_size(path, missing));
  Sha256 sum;
  if (missing) return sum;
  if (size > kQuickBytes) log_info("checking {}", path.string());
  TransferProgress bar("checking", size);
  std::ifstream in(path, std::ios::binary);
  std::vector<char> buffer(1 << 20);
  while (in && sum.size() < size) {
    in.read(buffer.data(), static_cast<std::streamsize>(std::min<std::uint64_t>(buffer.size(), size - sum.size())));
    sum.add({buffer.data(), static_cast<std::size_t>(in.gcount())});
    if (size > kQuickBytes) bar.show(sum.size());
  }
  return sum;
}

LocalFiles::LocalFiles(const Settings& settings, std::span<const RemoteFile> wanted) {
  for (const RemoteFile& file : wanted) by_size_.try_emplace(file.size);
  const auto note = [&](const fs::directory_entry& entry) {
    std::error_code error;
    const auto same_size = by_size_.find(entry.file_size(error));
    if (same_size == by_size_.end()) return;
    if (const fs::path real = fs::canonical(entry, error); !error) same_size->second.insert(real);
  };
  visit_files(settings.folder, note);
  for (const fs::path& folder : settings.elsewhere) visit_files(folder, note);
}

bool LocalFiles::may_hold(const RemoteFile& file) const { return !by_size_.at(file.size).empty(); }

bool LocalFiles::provide(const RemoteFile& file, const fs::path& target) const {
  // Without a checksum, only the name can vouch for a file.
  if (file.sha256.empty()) return has_size(target, file.size);
  const auto is_right = [&](const fs::path& path) {
    return has_size(path, file.size) && sum_of(path, file.size).digest() == file.sha256;
  };
  if (is_right(target)) return true;
  for (const fs::path& path : by_size_.at(file.size)) {
    std::error_code ignored;
    if (fs::equivalent(path, target, ignored) || !is_right(path)) continue;
    link_or_copy(path, target);
    log_info("using {} as {}", path.string(), file.path);
    return true;
  }
  return false;
}

}  // namespace varve::hub
