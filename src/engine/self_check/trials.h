#pragma once

// Small uses of every op. Each is prepared twice, on a card and on the reference, with the same arguments.

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "ops/synthetic.h"
#include "platform/pages.h"

namespace varve::self_check {

/// Rows of 32-bit results on a device.
struct Output {
  std::string name;
  const void* values;
  int rows;
  int width;
  /// Of a row: the error relative to its size or, for `choices`, the share of them that is missing.
  double limit;
  bool choices = false;  // distinct integers
};

struct PreparedTrial {
  std::function<void()> issue;
  std::vector<Output> outputs;
  std::vector<std::uint8_t*> hot_parts = {};  // if it has stubs
};

struct Trial {
  std::string name;
  int rows;
  std::function<PreparedTrial(Device& device, SyntheticData& data, int rows)> prepare;
  int runs = 1;
};

/// A few experts in each weight format.
class SmallBanks {
 public:
  explicit SmallBanks(Device& device);

  std::span<const ExpertBank> banks() const { return banks_; }
  std::span<const std::uint8_t> records() const { return pages_.bytes(); }

 private:
  Pages pages_;
  std::vector<ExpertBank> banks_;
};

/// Between them they launch every kernel that a model uses. Some have stubs if the card `reads_pinned`.
std::vector<Trial> trials(std::span<const ExpertBank> banks, bool reads_pinned);

}  // namespace varve::self_check
