#pragma once

#include <cstddef>
#include <cstdint>

namespace varve {

struct HitCount {
  std::uint64_t lookups = 0;
  std::uint64_t hits = 0;

  std::uint64_t misses() const { return lookups - hits; }
  double percent() const { return 100 * static_cast<double>(hits) / static_cast<double>(lookups); }
  HitCount operator-(const HitCount& earlier) const { return {lookups - earlier.lookups, hits - earlier.hits}; }
  HitCount operator+(const HitCount& other) const { return {lookups + other.lookups, hits + other.hits}; }
};

/// Of the experts that were read from their files because RAM lacked them.
struct DiskCounts {
  std::uint64_t reads = 0;
  std::uint64_t bytes = 0;
  double wait_seconds = 0;  // of passes
};

/// Counted since loading. Lookups are those of narrow passes.
struct ExpertStatistics {
  HitCount uses;                 // a row's use of an expert
  HitCount distinct;             // an expert in a pass, however many rows use it
  std::uint64_t promotions = 0;  // copies into the cache, after the first filling
  std::uint64_t pulls = 0;       // misses that the card fetched and computed itself
  double compute_seconds = 0;    // that the host spent on misses
  double upkeep_seconds = 0;     // that the cache took to act on passes, while the card waited
  std::size_t cached = 0;        // experts on the card now
  std::size_t landings = 0;      // slots kept empty for pulls now
  DiskCounts disk;

  /// Adds another card's.
  ExpertStatistics& operator+=(const ExpertStatistics& other) {
    uses = uses + other.uses;
    distinct = distinct + other.distinct;
    promotions += other.promotions;
    pulls += other.pulls;
    compute_seconds += other.compute_seconds;
    upkeep_seconds += other.upkeep_seconds;
    cached += other.cached;
    landings += other.landings;
    disk.reads += other.disk.reads;
    disk.bytes += other.disk.bytes;
    disk.wait_seconds += other.disk.wait_seconds;
    return *this;
  }
};

}  // namespace varve
