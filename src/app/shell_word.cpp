#include "app/shell_word.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"

namespace varve {
namespace {

bool is_among(char letter, std::string_view letters) {
  return letter != std::filesystem::path::preferred_separator && letters.find(letter) != letters.npos;
}

}  // namespace

std::string shell_word(std::string_view text) {
  const auto has_any = [&](std::string_view letters) {
    return std::ranges::any_of(text, [&](char letter) { return is_among(letter, letters); });
  };
  if (!has_any("\"$`!\\")) {  // so double quotes will do, the only ones that Windows' cmd knows
    return text.empty() || has_any(" \t\n#&'()*;<>?[]^{|}~") ? message("\"{}\"", text) : std::string(text);
  }
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return word + "'";
}

}  // namespace varve
