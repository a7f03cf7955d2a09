#pragma once

#include <vector>

#include "gpu/kernels/narrow_experts.h"
#include "gpu/launch/products.h"
#include "gpu/launch/tiling.h"

namespace varve::gpu {

/// The ops that make an expert op's routes.
struct Routing {
  Project scoring;
  RouteRows picking;
};

/// Where a bank's experts are found, and what becomes of those that are not.
struct ExpertSources {
  const uint8_t* const* slots;
  const Landings* landings;
  Mailbox mailbox;
  int needed_ranks;
};

/// The launches of a narrow expert op. They use the queue's scratch memory.
class ExpertProducts {
 public:
  /// Launches all but the sum. Without `routing`, the op's routes are given.
  ExpertProducts(Products& products, const Experts& op, const Routing* routing, const ExpertSources& sources);

  void finish();

 private:
  using Section = ExpertProductArgs::Section;

  void take_buffers();
  void plan(const Routing* routing, const ExpertSources& sources);
  Section hidden(ExpertProductArgs::Work work, const Matrix& matrix, float* out, int shared_bytes) const;
  Section down(ExpertProductArgs::Work work) const;
  int blocks_of(const Section& section, bool pulls) const;
  void launch(const std::vector<Section>& sections, bool follows_plan);

  Products& products_;
  Queue& queue_;
  SharedShares shares_;
  Operand input_{};
  ExpertProductArgs args_{};
};

}  // namespace varve::gpu
