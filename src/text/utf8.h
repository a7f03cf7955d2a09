#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace varve {

/// `bytes`, with U+FFFD for each longest run that starts a character but is not one, as Python and browsers do it.
std::string valid_utf8(std::string_view bytes);

/// valid_utf8() for bytes that arrive in pieces: it holds back a character until it is whole.
class Utf8Stream {
 public:
  std::string push(std::string_view bytes);

  /// U+FFFD if a character was left unfinished.
  std::string finish();

 private:
  std::string unfinished_;
};

/// The size in bytes of the first or last character of a text that is not empty. A stray byte is one character.
std::size_t first_character_size(std::string_view text);
std::size_t last_character_size(std::string_view text);

/// U+FFFD if the text does not start with a character.
char32_t first_character(std::string_view text);
void append_character(std::string& text, char32_t character);

/// Whitespace is what Python's str.strip() removes, which includes U+00A0 and U+3000.
bool is_space(char32_t c);
std::string_view trim_start(std::string_view text);
std::string_view trim_end(std::string_view text);
inline std::string_view trim(std::string_view text) { return trim_end(trim_start(text)); }

/// Normalisation form C of valid UTF-8.
std::string to_nfc(std::string_view text);

/// Character for character. Stray bytes are kept.
std::string to_upper(std::string_view text);
std::string to_lower(std::string_view text);

}  // namespace varve
