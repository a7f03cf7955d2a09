#include "gpu/experts/route_forecast.h"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "gpu/kernels/experts.h"
#include "gpu/launch/rows.h"

namespace varve::gpu {

void RouteForecast::route(const Project& scoring, const RouteRows& routing, const HalfRows& input, int bank) {
  Queue& queue = products_.queue();
  const Arena::Scope scope(queue.scratch());
  // Taken in any case, so that a pass needs the same scratch whichever routers are known.
  const std::size_t rows = std::min(routing.rows, kLongRows);
  float* const scores = queue.scratch().take<float>(rows * routing.experts);
  const Matrix& router = routers_[bank] = scoring.parts[0].weights;
  const auto next = routers_.find(bank + 1);
  const bool foresees = routing.rows < kLongRows && next != routers_.end() && next->second.rows == router.rows &&
                        next->second.columns == router.columns;

  Project both = scoring;
  if (foresees) both.parts[both.count++] = {next->second, scores};
  products_.project_wide(both, input);
  gpu::route(queue, routing);
  if (!foresees || queue.measuring()) return;
  gpu::route(queue, {routing.rows, routing.experts, routing.used, scores, routes_.resize(rows * routing.used).data()});
  launched_bank_ = bank + 1;
}

void RouteForecast::collect() {
  collected_bank_ = std::exchange(launched_bank_, kNoBank);
  experts_.clear();
  if (collected_bank_ == kNoBank) return;
  std::array<int, kMaxExperts> rows{};
  for (const Route& route : routes_.span()) {
    if (rows.at(route.expert)++ == 0) experts_.push_back(route.expert);
  }
  std::ranges::stable_sort(experts_, std::greater(), [&](int expert) { return rows.at(expert); });
}

}  // namespace varve::gpu
