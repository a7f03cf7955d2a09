#include "server/painting/gallery.h"

#include <map>

#include "base/error.h"
#include "engine/sampling_defaults.h"
#include "platform/file.h"
#include "platform/file_times.h"

namespace varve::painting {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kNameDigits = 32;
constexpr std::string_view kEnding = ".png";

std::string random_digits() { return message("{:016x}{:016x}", random_seed(), random_seed()); }

bool is_ours(std::string_view name) {
  return name.find_first_not_of("0123456789abcdef") == kNameDigits && name.substr(kNameDigits) == kEnding;
}

}  // namespace

Gallery::Workplace::Workplace(const Gallery& gallery) : path_(gallery.folder_ / ("making-" + random_digits())) {
  std::error_code error;
  if (!create_directories(path_, error)) fail("cannot write to {}: {}", gallery.folder_.string(), error.message());
  permissions(path_, fs::perms::owner_all, error);  // not every file system has any
}

Gallery::Workplace::~Workplace() {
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
