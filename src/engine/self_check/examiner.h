#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gpu/driver.h"

namespace varve::self_check {

/// How one trial went, by its output that came nearest to its limit or passed it furthest.
struct Finding {
  std::string trial;
  std::string output;
  double error = 0;  // infinite for NaN
  double limit = 0;
};

struct Examination {
  std::vector<Finding> findings;
  std::string fault;  // the first, after which nothing more was tried; empty if the card passed
};

/// Runs every trial on the card, in all the ways that its info() allows, and compares each with the reference.
Examination examine(std::unique_ptr<gpu::Driver> driver);

}  // namespace varve::self_check
