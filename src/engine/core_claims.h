#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "platform/file_lock.h"

namespace varve {

/// The cores that a server has a use for.
struct CoreClaim {
  int count = 0;
  std::vector<int> cores;  // all that it could use, by their first logical CPUs, best first
};

/// The claims take turns, each picking its best core that is left, until it has its count. Returns the cores of each.
std::vector<std::vector<int>> deal_cores(std::span<const CoreClaim> claims);

/// A claim that other processes can read for as long as this lasts: a locked file in a folder that they all know.
class PostedClaim {
 public:
  /// Both throw if the folder cannot be used.
  PostedClaim(std::filesystem::path folder, CoreClaim claim);
  /// Its part of the deal that every process works out alike. Nothing if there is no other claim.
  std::optional<std::vector<int>> share() const;

 private:
  std::filesystem::path file_of(int seat) const;

  std::filesystem::path folder_;
  CoreClaim claim_;
  int seat_ = 0;
  std::optional<FileLock> lock_;
};

}  // namespace varve
