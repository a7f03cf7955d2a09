#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "format/matrix.h"
#include "format/metadata.h"

namespace varve {

/// Far above any published model, and low enough that no product of sizes overflows.
inline constexpr int kMaxWidth = 1 << 17;

/// The keys of one architecture, without their prefix.
class Keys {
 public:
  Keys(const Metadata& metadata, const std::string& architecture) : metadata_(metadata), prefix_(architecture + ".") {}

  bool has(const std::string& key) const { return metadata_.contains(prefix_ + key); }
  int count(const std::string& key, int least, int most) const {
    return metadata_.integer_within(prefix_ + key, least, most);
  }

  int multiple(const std::string& key, int factor, int most) const {
    const int value = count(key, factor, most);
    if (value % factor != 0) refuse(key, message("is {}, but must be a multiple of {}", value, factor));
    return value;
  }

  std::string text_or(const std::string& key, std::string_view fallback) const {
    return metadata_.text_or(prefix_ + key, fallback);
  }

  /// The length of a matrix's rows.
  int width(const std::string& key) const { return multiple(key, kGroupWeights, kMaxWidth); }

  void expect(const std::string& key, int only) const {
    const std::int64_t value = metadata_.integer(prefix_ + key);
    if (value != only) refuse(key, message("is {}, but only {} is supported", value, only));
  }

  double positive(const std::string& key) const {
    const double value = metadata_.number(prefix_ + key);
    if (!std::isfinite(value) || value <= 0) refuse(key, message("is {}, but must be above zero", value));
    return value;
  }

  const std::vector<std::int64_t>& list(const std::string& key, int least, int most) const {
    const std::vector<std::int64_t>& values = metadata_.integers(prefix_ + key);
    if (std::ssize(values) < least || std::ssize(values) > most) {
      refuse(key,
             message("has {} entries, but must have {}", values.size(), std::ssize(values) < least ? least : most));
    }
    return values;
  }

  [[noreturn]] void refuse(const std::string& key, const std::string& problem) const {
    fail("{}: {}{} {}. The file is damaged, or holds a model that Varve cannot run.", metadata_.source(), prefix_, key,
         problem);
  }

 private:
  const Metadata& metadata_;
  std::string prefix_;
};

}  // namespace varve
