#pragma once

#include <fmt/base.h>

#include <source_location>
#include <stdexcept>
#include <string>
#include <utility>

namespace varve {

/// Something a user can put right: a file, an option, too little memory. The message names the cause and the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A request that cannot be served as it stands. `field` is its path in the request, such as "messages[2].role".
class RequestError : public Error {
 public:
  RequestError(std::string field, const std::string& message) : Error(message), field_(std::move(field)) {}
  const std::string& field() const { return field_; }

 private:
  std::string field_;
};

/// A device has no room for something just now. Nothing has changed, so the caller may free some and try again.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

std::string format_message(fmt::string_view pattern, fmt::format_args arguments);

/// fmt::format, without its heavy header.
template <class... Args>
std::string message(fmt::format_string<Args...> pattern, Args&&... arguments) {
  return format_message(pattern.get(), fmt::make_format_args(arguments...));
}

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> pattern, Args&&... arguments) {
  throw Error(format_message(pattern.get(), fmt::make_format_args(arguments...)));
}

[[noreturn]] void broken_invariant(const char* expectation, std::source_location where);

/// Stops the process if our own code is wrong. Never for input.
inline void require(bool holds, const char* expectation, std::source_location where = std::source_location::current()) {
  if (!holds) broken_invariant(expectation, where);
}

}  // namespace varve
