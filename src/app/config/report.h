#pragma once

#include <map>
#include <string>
#include <vector>

namespace varve::config {

/// Why a setting has no effect, with the gravest last.
enum class Fate { kNeedless, kPlanned, kOverridden, kRepeated, kMissing, kUnknown, kUnsupported };

/// What a file says that is not done. It names settings and never their values.
class Report {
 public:
  void add(Fate fate, const std::string& name, const std::string& note = "");
  /// The title, and then indented lines.
  std::vector<std::string> lines(std::string title) const;

 private:
  std::map<Fate, std::vector<std::string>> names_;
};

}  // namespace varve::config
