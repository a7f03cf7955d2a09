#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "engine/disk_place.h"
#include "model/checkpoint_parts.h"

namespace varve {

/// The parts of checkpoints in a folder, each named after the model and the text behind it. So a conversation that has
/// grown adds only its new pages and its state. The oldest files go when the budget is full, and a checkpoint's pages
/// are always newer than its last part. Any thread may use it. `text` is always that of a whole checkpoint.
class PartFiles {
 public:
  struct Listing {
    std::uint64_t bytes = 0;   // of all models
    std::vector<int> lengths;  // at which this model may have a checkpoint, longest first
  };

  explicit PartFiles(DiskPlace place) : place_(std::move(place)) {}

  std::filesystem::path path_of(std::span<const TokenId> text, int part) const;
  bool has(std::span<const TokenId> text, int part) const;
  /// At most.
  std::uint64_t bytes_of(std::span<const TokenId> text, int part) const;
  /// Makes the folder, and says what may be used of the disk as it is now. Throws if it cannot.
  std::uint64_t prepare() const;

  /// These two throw.
  std::string read(std::span<const TokenId> text, int part) const;
  void write(std::span<const TokenId> text, int part, std::string_view bytes, std::uint64_t budget_bytes) const;

  void remove(std::span<const TokenId> text, int part) const;
  /// Makes its files the newest.
  void touch(std::span<const TokenId> text) const;
  /// Deletes the oldest files until the rest take at most `bytes`.
  Listing trim(std::uint64_t bytes) const;

 private:
  DiskPlace place_;
};

inline int last_part_of(std::span<const TokenId> text) { return last_part(static_cast<int>(text.size())); }

}  // namespace varve
