#include "cpu/reference/maths.h"
#include "cpu/reference/reference_device.h"
#include "ops/expert_store.h"

namespace varve::cpu {

using namespace reference;

void ReferenceDevice::route(const RouteRows& op) {
  for_each(op.rows, [&](int row) {
    const ConstValues scores = row_of(op.scores, row, op.experts);
    std::vector<int> chosen(op.used);
    highest_scoring(scores, chosen);
    std::ranges::sort(chosen, {}, [&](int expert) { return rank_of(scores, expert); });

    std::vector<float> weights(op.used);
    for (int i = 0; i < op.used; ++i) weights[i] = scores[chosen[i]];
    softmax(weights);
    for (int i = 0; i < op.used; ++i) op.routes[row * op.used + i] = {chosen[i], weights[i]};
  });
}

void ReferenceDevice::feed_forward(const FeedForward& weights, int rows, const float* input, float* out) {
  const int width = weights.gate.rows;
  std::vector<float> gate = zeros(rows, width);
  std::vector<float> up = zeros(rows, width);
  std::vector<float> hidden = zeros(rows, width);
  project({rows, input, 2, {{weights.gate, gate.data()}, {weights.up, up.data()}}});
  swiglu({rows, width, gate.data(), up.data(), hidden.data()});
  project({rows, hidden.data(), 1, {{weights.down, out}}});
}

void ReferenceDevice::experts(const Experts& op) {
  const int width = op.bank.shape.gate.columns;
  const int route_count = op.rows * op.used;

  // Each expert is run once, on all the rows that use it.
  std::vector<std::vector<int>> routes_of_expert(op.bank.experts);
  for (int i = 0; i < route_count; ++i) routes_of_expert[op.routes[i].expert].push_back(i);

  std::vector<float> inputs = zeros(op.rows, width);
  std::vector<float> results = zeros(route_count, width);
  std::vector<int> result_of_route(route_count);
  std::vector<int> used;
  for (int expert = 0; expert < op.bank.experts; ++expert) {
    if (!routes_of_expert[expert].empty()) used.push_back(expert);
  }
  int done = 0;
  use_in_groups(op.bank, used, [&](std::span<const HeldExpert> group) {
    for (const auto [expert, record] : group) {
      int rows = 0;
      for (const int i : routes_of_expert[expert]) {
        std::ranges::copy(row_of(op.input, i / op.used, width), row_of(inputs.data(), rows, width).begin());
        result_of_route[i] = done + rows++;
      }
      feed_forward(op.bank.shape.at(record), rows, inputs.data(), row_of(results.data(), done, width).data());
      done += rows;
    }
  });

  std::vector<float> shared = zeros(op.rows, width);
  feed_forward(op.shared, op.rows, op.input, shared.data());

  for_each(op.rows, [&](int row) {
    const Values out = row_of(op.out, row, width);
    std::ranges::fill(out, 0.0F);
    for (int i = row * op.used; i < (row + 1) * op.used; ++i) {
      add_scaled(out, op.routes[i].weight, row_of(results.data(), result_of_route[i], width));
    }
    add_scaled(out, sigmoid(op.shared_scores[row]), row_of(shared.data(), row, width));
  });
}

}  // namespace varve::cpu
