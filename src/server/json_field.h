#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace varve {

using Json = nlohmann::ordered_json;

inline constexpr std::size_t kMaxJsonDepth = 64;
/// Twice a prompt of a million ids. A value may cost fifty times its size in the body.
inline constexpr std::size_t kMaxJsonValues = std::size_t{1} << 21;

/// A place in a request's JSON, which may be vacant: null means absent. A getter that finds nothing there, or the wrong
/// kind of value, throws a RequestError that names the place.
class Field {
 public:
  Field(const Json* value, std::string path);

  explicit operator bool() const { return value_ != nullptr; }
  const std::string& path() const { return path_; }
  bool is_text() const;
  bool is_list() const;
  bool is_number() const;
  bool is_flag() const;

  /// Vacant if this object is.
  Field operator[](std::string_view key) const;
  std::vector<std::pair<std::string_view, Field>> members() const;
  /// Of a list; 0 if it is absent.
  std::size_t size() const;
  Field at(std::size_t index) const;
  auto items() const {
    return std::views::iota(std::size_t{0}, size()) |
           std::views::transform([list = *this](std::size_t index) { return list.at(index); });
  }

  const std::string& text() const;
  std::string text_or(std::string_view fallback) const;
  bool flag_or(bool fallback) const;
  /// The bounds are within 2^53.
  std::int64_t integer(std::int64_t least, std::int64_t most) const;
  /// Any signed or unsigned 64-bit integer.
  std::uint64_t bits() const;
  double number(double least, double most) const;
  /// An object, written as JSON again.
  std::string object_text() const;
  /// Any value, written as JSON again.
  std::string json_or(std::string_view fallback) const;

  /// This place, or `other` if it is vacant: for a field with two spellings.
  Field otherwise(const Field& other) const { return *this ? *this : other; }

  /// `complaint` follows the name of the place: "must be 1".
  [[noreturn]] void refuse(std::string_view complaint) const;

 private:
  void expect(bool holds, std::string_view kind) const;

  const Json* value_;
  std::string path_;
};

/// A request's body. Its fields are views of it.
class JsonBody {
 public:
  /// Throws RequestError unless `text` is a JSON object of at most kMaxJsonDepth levels and kMaxJsonValues values.
  explicit JsonBody(std::string_view text);
  ~JsonBody();

  Field root() const { return {root_.get(), ""}; }
  const Json& json() const { return *root_; }

 private:
  std::unique_ptr<Json> root_;
};

/// JSON text, with U+FFFD for any bytes that are not UTF-8.
std::string to_text(const Json& value);

}  // namespace varve
