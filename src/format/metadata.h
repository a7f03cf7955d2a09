#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace varve {

/// A model's settings, under their GGUF keys. A getter without a fallback fails if the key is absent, and every getter
/// fails if it holds another kind of value. The error names the file and the key.
class Metadata {
 public:
  /// Integers of every width, and booleans, are held as int64.
  using Value = std::variant<std::int64_t, double, std::string, std::vector<std::int64_t>, std::vector<double>,
                             std::vector<std::string>>;
  using Entries = std::map<std::string, Value, std::less<>>;

  Metadata() = default;
  explicit Metadata(std::string source) : source_(std::move(source)) {}

  /// The file or folder, as messages name it.
  const std::string& source() const { return source_; }
  const Entries& entries() const { return entries_; }
  bool contains(std::string_view key) const { return entries_.contains(key); }
  void set(std::string key, Value value) { entries_.insert_or_assign(std::move(key), std::move(value)); }

  std::int64_t integer(std::string_view key) const;
  std::int64_t integer_or(std::string_view key, std::int64_t fallback) const;
  /// Also fails outside `least` to `most`, inclusive.
  int integer_within(std::string_view key, int least, int most) const;

  /// An integer is a number too.
  double number(std::string_view key) const;
  double number_or(std::string_view key, double fallback) const;

  bool flag_or(std::string_view key, bool fallback) const;

  const std::string& text(std::string_view key) const;
  std::string text_or(std::string_view key, std::string_view fallback) const;

  const std::vector<std::int64_t>& integers(std::string_view key) const;
  const std::vector<double>& numbers(std::string_view key) const;
  const std::vector<std::string>& texts(std::string_view key) const;

 private:
  template <class T>
  const T& get(std::string_view key) const;

  std::string source_;
  Entries entries_;
};

}  // namespace varve
