#include "engine/core_claims.h"

#include <algorithm>
#include <fstream>
#include <iterator>
#include <set>
#include <utility>

#include "base/error.h"

namespace varve {
namespace {

constexpr int kMostSeats = 64;

/// One that is half written asks for less, until the next look.
CoreClaim read_claim(const std::filesystem::path& path) {
  std::ifstream file(path);
  CoreClaim claim;
  file >> claim.count;
  claim.cores.assign(std::istream_iterator<int>(file), {});
  return claim;
}

}  // namespace

std::vector<std::vector<int>> deal_cores(std::span<const CoreClaim> claims) {
  std::vector<std::vector<int>> shares(claims.size());
  std::set<int> taken;
  for (bool dealt = true; std::exchange(dealt, false);) {
    for (std::size_t i = 0; i < claims.size(); ++i) {
      const auto core = std::ranges::find_if(claims[i].cores, [&](int each) { return !taken.contains(each); });
      if (std::ssize(shares[i]) >= claims[i].count || core == claims[i].cores.end()) continue;
      shares[i].push_back(*core);
      taken.insert(*core);
      dealt = true;
    }
  }
  return shares;
}

PostedClaim::PostedClaim(std::filesystem::path folder, CoreClaim claim)
    : folder_(std::move(folder)), claim_(std::move(claim)) {
  create_directories(folder_);
  while (!lock_.emplace(file_of(seat_), FileLock::Kind::kExclusive).held()) {
    if (++seat_ == kMostSeats) fail("no file in {} could be locked", folder_.string());
  }
  std::ofstream file(file_of(seat_));
  file << claim_.count;
  for (const int core : claim_.cores) file << ' ' << core;
  if (!(file << '\n' << std::flush)) fail("cannot write {}", file_of(seat_).string());
}

std::optional<std::vector<int>> PostedClaim::share() const {
  std::vector<CoreClaim> claims;
  std::size_t own = 0;
  for (int seat = 0; seat <= seat_ || exists(file_of(seat)); ++seat) {
    if (seat == seat_) {
      own = claims.size();
      claims.push_back(claim_);
    } else if (!FileLock(file_of(seat), FileLock::Kind::kShared).held()) {
      claims.push_back(read_claim(file_of(seat)));
    }
  }
  if (claims.size() == 1) return std::nullopt;
  return deal_cores(claims)[own];
}

std::filesystem::path PostedClaim::file_of(int seat) const { return folder_ / std::to_string(seat); }

}  // namespace varve
