#pragma once

#include <string>

#include "platform/child_process.h"

namespace varve::testing {

inline std::string all_output(ChildProcess& child) {
  std::string all;
  for (std::string text = child.read(); !text.empty(); text = child.read()) all += text;
  return all;
}

}  // namespace varve::testing
