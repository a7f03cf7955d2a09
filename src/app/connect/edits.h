#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

// Changes to another program's settings. They splice the text, since a library would write it again without the user's
// comments and layout. Each takes and gives lines that end in "\n", and throws Error for a text that it cannot be sure
// of changing correctly.

namespace varve::connect {

struct Setting {
  std::vector<std::string> path;  // from the top; these need no escapes
  std::string value;              // as it is to be written, on one line
};

using Edit = std::string (*)(std::string text, std::span<const Setting> settings);

/// It may have comments and trailing commas.
std::string edit_json(std::string text, std::span<const Setting> settings);

/// Each path is a key at the top and a key in its block.
std::string edit_yaml(std::string text, std::span<const Setting> settings);

/// `key = value` lines, before any table. Each path is one key, which may be dotted.
std::string edit_toml(std::string text, std::span<const Setting> settings);

/// `NAME=value` lines.
std::string edit_environment(std::string text, std::span<const Setting> settings);

/// As JSON, YAML and TOML all write a string of printable characters.
std::string in_quotes(std::string_view text);

}  // namespace varve::connect
