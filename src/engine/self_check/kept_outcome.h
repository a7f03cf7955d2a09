#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "engine/self_check/self_check.h"

namespace varve::self_check {

/// What the self-check found for one card, in a file of that card's own. It holds only for the same driver and kernels.
class KeptOutcome {
 public:
  /// An empty `folder` keeps nothing.
  KeptOutcome(const std::filesystem::path& folder, const gpu::CardInfo& card);

  /// Nothing if the file is absent, damaged or outdated.
  std::optional<Outcome> read() const;
  /// A refusal only removes the file, so that each start tries again. Warns if it cannot write.
  void write(const Outcome& outcome) const;

 private:
  std::string text_of(const Outcome& outcome) const;

  std::filesystem::path path_;
  std::string heading_;
};

}  // namespace varve::self_check
