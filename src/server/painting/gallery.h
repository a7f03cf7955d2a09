#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "platform/file_lock.h"

namespace varve::painting {

/// The folder of the images that links lead to. Nothing is ever read or removed there that it did not name itself.
class Gallery {
 public:
  /// A new folder within it, which is removed with all that is put there. Making one clears away those of servers that
  /// were killed.
  class Workplace {
   public:
    explicit Workplace(const Gallery& gallery);
    ~Workplace();
    Workplace(const Workplace&) = delete;
    Workplace& operator=(const Workplace&) = delete;

    const std::filesystem::path& path() const { return path_; }

   private:
    std::filesystem::path path_;
    std::optional<FileLock> in_use_;
  };

  Gallery(const std::filesystem::path& folder, int kept_files);

  /// Returns their names, which cannot be guessed. The oldest of the others make way.
  std::vector<std::string> add(std::span<const std::string> images) const;
  std::optional<std::string> find(const std::string& name) const;

 private:
  std::filesystem::path folder_;
  std::size_t kept_files_;
};

}  // namespace varve::painting
