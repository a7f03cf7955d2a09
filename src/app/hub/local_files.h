#pragma once

// Finding out whether a file that the hub lists is on this computer already.

#include <filesystem>
#include <map>
#include <set>
#include <span>

#include "app/hub/repository.h"
#include "chat/sha256.h"

namespace varve::hub {

bool has_size(const std::filesystem::path& path, std::uint64_t size);

/// Of up to so many bytes of a file, which need not exist. Shows its progress if there are many.
Sha256 sum_of(const std::filesystem::path& path, std::uint64_t most_bytes);

/// The files in Varve's folder and those `elsewhere` that have the size of a wanted one. Their names play no part.
class LocalFiles {
 public:
  LocalFiles(const Settings& settings, std::span<const RemoteFile> wanted);

  /// Reads nothing.
  bool may_hold(const RemoteFile& file) const;

  /// Whether `target` is now a copy of `file`: it was one, or it has been linked to one, which is left as it is.
  bool provide(const RemoteFile& file, const std::filesystem::path& target) const;

 private:
  std::map<std::uint64_t, std::set<std::filesystem::path>> by_size_;
};

}  // namespace varve::hub
