#pragma once

// Config files as people save them, and the values in them. All throw Error; `origin` names the value in it.

#include <filesystem>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/json_field.h"

namespace varve::config {

std::string read_text(const std::filesystem::path& path);

struct Document {
  Json json;                          // an object
  std::vector<std::string> repeated;  // keys that one object has twice; the last counts
};

/// JSON, which may have comments.
Document parse(const std::string& text);

/// A string, or a number as it would be typed.
std::string text_of(const Json& value, const std::string& origin);
/// One such value, or a list of them.
std::vector<std::string> texts_of(const Json& value, const std::string& origin);
std::string joined(std::span<const std::string> texts, std::string_view separator);

/// With `~` for the home folder, and from `folder` if it is relative.
std::string path_from(const std::filesystem::path& folder, const std::string& text, const std::string& origin);

/// `prefix` is the object's place in the file, and a dot.
void refuse_unknown_keys(const Json& object, const std::string& prefix, std::span<const std::string> known);

}  // namespace varve::config
