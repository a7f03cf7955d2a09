#include "engine/checkpoint_points.h"

#include <algorithm>
#include <iterator>

namespace varve {

std::set<int> checkpoint_points(int length, const Reuse& reuse, std::span<const Landmark> landmarks) {
  std::set<int> points = {reuse.length};
  const auto interval_at = [&](int point) { return std::max(kCheckpointInterval, (length - point) / 2); };
  const auto saving_of = [&](int point) { return point - *std::prev(points.upper_bound(point)); };

  // The first ones end what conversations have in common, and a next turn goes on from one of the last.
  constexpr int kAlwaysKept = 2;
  const std::span unread(std::ranges::upper_bound(landmarks, reuse.length, {}, &Landmark::length), landmarks.end());
  for (int i = 0; i < std::ssize(unread); ++i) {
    const int point = unread[i].length;
    if (i < kAlwaysKept || i >= std::ssize(unread) - kAlwaysKept || saving_of(point) >= interval_at(point)) {
      points.insert(point);
    }
  }
  if (reuse.shared > reuse.length && saving_of(reuse.shared) >= kTokensWorthAState) points.insert(reuse.shared);

  for (int point = length; point > reuse.length;) {
    const int interval = interval_at(point);
    const int before = *std::prev(points.lower_bound(point));
    point = point - before < interval * 3 / 2 ? before : point - interval;
    points.insert(point);
  }
  points.erase(reuse.length);
  return points;
}

}  // namespace varve
