#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "text/jinja/parser.h"

namespace varve::jinja {

/// The template called `raise_exception`. The message is the template's own.
class Refusal : public Error {
 public:
  using Error::Error;
};

/// A template in the part of Jinja that chat templates use, in the environment that transformers gives them.
/// Any number of threads may render one.
class Template {
 public:
  /// Throws Error with a line number.
  explicit Template(std::string_view source) : body_(parse(source)) {}

  /// Throws Refusal, or Error with a line number. Bytes in `variables` that are not UTF-8 pass through unchanged.
  std::string render(const Mapping& variables) const;

 private:
  Body body_;
};

}  // namespace varve::jinja
