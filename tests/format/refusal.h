#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <string_view>

#include "base/error.h"
#include "format/model_file.h"

namespace varve::testing {

/// Whether `action` fails with an `Error` whose message has all of `parts`.
inline ::testing::AssertionResult fails(const std::function<void()>& action,
                                        std::initializer_list<std::string_view> parts) {
  try {
    action();
  } catch (const Error& error) {
    for (const std::string_view part : parts) {
      if (std::string_view(error.what()).find(part) == std::string_view::npos) {
        return ::testing::AssertionFailure() << '"' << error.what() << "\" lacks \"" << part << '"';
      }
    }
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "it did not fail";
}

inline ::testing::AssertionResult refused(const std::filesystem::path& path,
                                          std::initializer_list<std::string_view> parts) {
  return fails([&] { ModelFile::open(path); }, parts);
}

}  // namespace varve::testing
