#pragma once

#include <fstream>
#include <string>

#include "base/error.h"
#include "text/jinja/json.h"

namespace varve::testing {

/// The lines of a file that make_expected.py wrote: what the cases share, and then the cases.
inline jinja::List expected_records(const std::string& name) {
  std::ifstream in("tests/text/expected/" + name);
  jinja::List records;
  for (std::string line; std::getline(in, line);) records.push_back(jinja::from_json(line));
  return records;
}

template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace varve::testing
