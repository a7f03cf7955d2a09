#pragma once

#include <string>
#include <vector>

#include "gpu/driver.h"

namespace varve::gpu::cuda {

struct Card {
  int device;
  std::string code_architecture;  // of the code objects that it runs
  CardInfo info;
};

struct Survey {
  std::vector<Card> cards;
  std::string problem;
};

/// Finds the cards that can run this build's kernels.
Survey survey_cards();

}  // namespace varve::gpu::cuda
