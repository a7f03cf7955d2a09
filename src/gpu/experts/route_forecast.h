#pragma once

#include <map>
#include <vector>

#include "gpu/launch/products.h"
#include "gpu/mapped_buffer.h"
#include "ops/experts.h"

namespace varve::gpu {

/// From here on a batch needs nearly every expert, its arithmetic hides the link, and preparing the next chunk keeps
/// the host too long for it to help.
inline constexpr int kLongRows = 4096;

/// Foresees which experts a wide batch will need in the next layer, by giving that layer's router this one's input.
class RouteForecast {
 public:
  explicit RouteForecast(Products& products) : products_(products), routes_(products.queue().driver()) {}

  /// Launches a layer's scoring and routing, and with them the forecast if it is worth its cost.
  void route(const Project& scoring, const RouteRows& routing, const HalfRows& input, int bank);
  /// Once those launches have ended.
  void collect();
  bool covers(int bank) const { return bank == collected_bank_; }
  /// Of the bank that it covers, the busiest first.
  const std::vector<int>& experts() const { return experts_; }

 private:
  static constexpr int kNoBank = -1;

  Products& products_;
  std::map<int, Matrix> routers_;  // by bank, as earlier passes have shown them
  MappedBuffer<Route> routes_;
  int launched_bank_ = kNoBank;
  int collected_bank_ = kNoBank;
  std::vector<int> experts_;
};

}  // namespace varve::gpu
