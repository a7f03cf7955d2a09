#include "format/metadata.h"

#include <array>

#include "base/error.h"

namespace varve {
namespace {

const char* kind_of(const Metadata::Value& value) {
  constexpr std::array kKinds = {"an integer",         "a number",          "a string",
                                 "a list of integers", "a list of numbers", "a list of strings"};
  return kKinds.at(value.index());
}

}  // namespace

template <class T>
const T& Metadata::get(std::string_view key) const {
  const auto found = entries_.find(key);
  if (found == entries_.end()) fail("{} lacks the key '{}'. Use a file from the model's publisher.", source_, key);
  const T* value = std::get_if<T>(&found->second);
  if (value == nullptr) {
    fail("{}: the key '{}' holds {}, but must hold {}. Use a file from the model's publisher.", source_, key,
         kind_of(found->second), kind_of(T{}));
  }
  return *value;
}

std::int64_t Metadata::integer(std::string_view key) const { return get<std::int64_t>(key); }

std::int64_t Metadata::integer_or(std::string_view key, std::int64_t fallback) const {
  return contains(key) ? integer(key) : fallback;
}

int Metadata::integer_within(std::string_view key, int least, int most) const {
  const std::int64_t value = integer(key);
  if (value < least || value > most) {
    fail("{}: the key '{}' is {}, but must be from {} to {}. Use a file from the model's publisher.", source_, key,
         value, least, most);
  }
  return static_cast<int>(value);
}

double Metadata::number(std::string_view key) const {
  const auto found = entries_.find(key);
  const bool whole = found != entries_.end() && std::holds_alternative<std::int64_t>(found->second);
  return whole ? static_cast<double>(integer(key)) : get<double>(key);
}

double Metadata::number_or(std::string_view key, double fallback) const {
  return contains(key) ? number(key) : fallback;
}

bool Metadata::flag_or(std::string_view key, bool fallback) const {
  return contains(key) ? integer(key) != 0 : fallback;
}

const std::string& Metadata::text(std::string_view key) const { return get<std::string>(key); }

std::string Metadata::text_or(std::string_view key, std::string_view fallback) const {
  return contains(key) ? text(key) : std::string(fallback);
}

const std::vector<std::int64_t>& Metadata::integers(std::string_view key) const {
  return get<std::vector<std::int64_t>>(key);
}

const std::vector<double>& Metadata::numbers(std::string_view key) const { return get<std::vector<double>>(key); }

const std::vector<std::string>& Metadata::texts(std::string_view key) const {
  return get<std::vector<std::string>>(key);
}

}  // namespace varve
