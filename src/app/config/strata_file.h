#pragma once

#include <initializer_list>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "app/config/report.h"
#include "server/json_field.h"

namespace varve::config {

/// One setting of Strata's. The getters throw Error.
struct Entry {
  std::string name;  // "port", "--kv", "env.STRATA_ROUTE_PRIOR" or "sampling.top_k"
  Json value;        // true for a flag alone

  /// An empty string or list, which Strata takes for no setting.
  bool is_blank() const;
  std::string text() const;
  double number() const;
  /// Of a list, or of a text with commas.
  std::vector<int> integers() const;
};

/// The keys, engine flags and variables of a file as one list, from which each is taken as it is honoured. So what is
/// left is what must be reported.
class StrataFile {
 public:
  /// Throws Error.
  StrataFile(const Json& file, Report& report);

  /// The first that is there of a setting's names.
  std::optional<Entry> take(std::initializer_list<std::string_view> names);
  void report_the_rest() const;

 private:
  void add(std::string name, Json value);
  void add_flags(const Json& args);

  Report& report_;
  std::vector<Entry> entries_;
  std::vector<std::string> asked_for_;
};

}  // namespace varve::config
