#include "server/painting/gallery.h"

#include <chrono>
#include <map>

#include "base/error.h"
#include "engine/sampling_defaults.h"
#include "platform/file.h"
#include "platform/file_times.h"

namespace varve::painting {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kNameDigits = 32;
constexpr std::string_view kEnding = ".png", kWorkplacePrefix = "making-", kLockName = "lock";

std::string random_digits() { return message("{:016x}{:016x}", random_seed(), random_seed()); }

bool is_random(std::string_view digits) {
  return digits.size() == kNameDigits && digits.find_first_not_of("0123456789abcdef") == digits.npos;
}

bool is_ours(std::string_view name) {
  return name.ends_with(kEnding) && is_random(name.substr(0, name.size() - kEnding.size()));
}

bool is_abandoned_workplace(const fs::path& path) {
  constexpr std::chrono::minutes kTimeToLock(1);  // a new one has no lock yet
  const std::string name = path.filename().string();
  if (!name.starts_with(kWorkplacePrefix) || !is_random(name.substr(kWorkplacePrefix.size()))) return false;
  try {
    return is_directory(symlink_status(path)) &&
           last_write_time(path) < fs::file_time_type::clock::now() - kTimeToLock &&
           FileLock(path / kLockName, FileLock::Kind::kShared).held();
  } catch (const std::exception&) {
    return false;  // it is another user's, or has just gone
  }
}

}  // namespace

Gallery::Workplace::Workplace(const Gallery& gallery)
    : path_(gallery.folder_ / message("{}{}", kWorkplacePrefix, random_digits())) {
  std::error_code error;
  if (!create_directories(path_, error)) fail("cannot write to {}: {}", gallery.folder_.string(), error.message());
  permissions(path_, fs::perms::owner_all, error);  // not every file system has any
  in_use_.emplace(path_ / kLockName, FileLock::Kind::kExclusive);
  for (const fs::path& other : fs::directory_iterator(gallery.folder_, error)) {
    if (is_abandoned_workplace(other)) remove_all(other, error);
  }
}

Gallery::Workplace::~Workplace() {
  in_use_.reset();
  std::error_code ignored;
  remove_all(path_, ignored);
}

Gallery::Gallery(const fs::path& folder, int kept_files) : folder_(absolute(folder)), kept_files_(kept_files) {}

std::vector<std::string> Gallery::add(std::span<const std::string> images) const {
  std::error_code ignored;
  std::multimap<std::int64_t, fs::path> older;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    if (is_ours(entry.path().filename().string())) older.emplace(written_at(entry.path()), entry.path());
  }
  std::vector<std::string> names;
  for (const std::string& image : images) {
    replace_file(folder_ / names.emplace_back(random_digits().append(kEnding)), image);
  }
  for (; !older.empty() && older.size() + images.size() > kept_files_; older.erase(older.begin())) {
    remove(older.begin()->second, ignored);
  }
  return names;
}

std::optional<std::string> Gallery::find(const std::string& name) const {
  try {
    return is_ours(name) ? std::optional(read_file(folder_ / name)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace varve::painting
