#include "text/jinja/lexer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>

#include "base/error.h"
#include "format/saved_text.h"
#include "text/utf8.h"

namespace varve::jinja {
namespace {

using enum Token::Kind;

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kNameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
constexpr std::array<std::string_view, 6> kLongSymbols = {"==", "!=", "<=", ">=", "//", "**"};
constexpr std::string_view kSymbols = "+-*/%~<>=.,:|()[]{}";

/// Jinja drops the last newline.
std::string normalised(std::string_view source) {
  std::string text = plain_text(source);
  if (text.ends_with('\n')) text.pop_back();
  return valid_utf8(text);
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      text_until(next_tag());
      if (!rest_.empty()) tag();
    }
    emit(kEnd, "");
    return std::move(tokens_);
  }

 private:
  void emit(Token::Kind kind, std::string_view text) { tokens_.push_back({kind, std::string(text), line_}); }

  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool accept(std::string_view text) { return rest_.starts_with(text) && !take(text.size()).empty(); }
  void skip_space() { take(rest_.size() - trim_start(rest_).size()); }
  bool is_one_of(std::size_t at, std::string_view set) const {
    return at < rest_.size() && set.find(rest_[at]) != set.npos;
  }
  std::size_t end_of_run(std::size_t at, std::string_view set) const {
    return std::min(rest_.find_first_not_of(set, at), rest_.size());
  }

  std::size_t next_tag() const {
    std::size_t at = rest_.find('{');
    while (at != rest_.npos && !is_one_of(at + 1, "{%#")) at = rest_.find('{', at + 1);
    return std::min(at, rest_.size());
  }

  /// Emits the text before the tag at `size`, less the whitespace that the tag takes.
  void text_until(std::size_t size) {
    std::string_view text = rest_.substr(0, size);
    if (is_one_of(size + 2, "-")) {
      text = trim_end(text);
    } else if (is_one_of(size + 1, "%#") && !is_one_of(size + 2, "+")) {
      const std::size_t line_start = text.rfind('\n') + 1;
      const std::size_t offset = source_.size() - rest_.size() + line_start;
      const bool starts_line = offset == 0 || source_[offset - 1] == '\n';
      if (starts_line && trim(text.substr(line_start)).empty()) text = text.substr(0, line_start);
    }
    if (!text.empty()) emit(kText, text);
    take(size);
  }

  void tag() {
    const char kind = take(2).back();
    if (is_one_of(0, "-+")) take(1);
    if (kind == '#') {
      comment();
    } else if (kind == '{') {
      code(kOpenOutput, "}}");
    } else {
      code(kOpenStatement, "%}");
    }
  }

  /// Takes the end of a tag, if it is next, and the whitespace that goes with it.
  bool accept_close(std::string_view close) {
    const char sign = is_one_of(0, "-+") ? rest_[0] : '\0';
    const std::size_t start = sign == '\0' ? 0 : 1;
    if (!rest_.substr(start).starts_with(close)) return false;
    take(start + close.size());
    if (sign == '-') skip_space();
    if (sign == '\0' && close != "}}") accept("\n");
    return true;
  }

  void comment() {
    const std::size_t end = rest_.find("#}");
    if (end == rest_.npos) fail("line {}: a comment is never closed", line_);
    take(end > 0 && is_one_of(end - 1, "-+") ? end - 1 : end);
    accept_close("#}");
  }

  void code(Token::Kind open, std::string_view close) {
    const int first_line = line_;
    emit(open, "");
    int braces = 0;
    for (skip_space(); !rest_.empty(); skip_space()) {
      if (const int line = line_; braces == 0 && accept_close(close)) {
        tokens_.push_back({kClose, std::string(close), line});
        return;
      }
      braces += rest_[0] == '{' ? 1 : rest_[0] == '}' ? -1 : 0;
      word();
    }
    fail("line {}: a tag is never closed with {}", first_line, close);
  }

  void word() {
    if (is_one_of(0, "'\"")) {
      string();
    } else if (is_one_of(0, kDigits)) {
      number();
    } else if (is_one_of(0, kNameCharacters)) {
      emit(kName, take(end_of_run(0, kNameCharacters)));
    } else if (is_one_of(0, kSymbols) || rest_.starts_with("!=")) {
      emit(kSymbol, take(std::ranges::count(kLongSymbols, rest_.substr(0, 2)) > 0 ? 2 : 1));
    } else {
      fail("line {}: unexpected '{}'", line_, rest_.substr(0, first_character_size(rest_)));
    }
  }

  void number() {
    const std::size_t whole = end_of_run(0, kDigits);
    std::size_t end = whole;
    if (is_one_of(end, ".") && is_one_of(end + 1, kDigits)) end = end_of_run(end + 1, kDigits);
    const std::size_t exponent = end + (is_one_of(end + 1, "+-") ? 2 : 1);
    if (is_one_of(end, "eE") && is_one_of(exponent, kDigits)) end = end_of_run(exponent, kDigits);
    emit(end == whole ? kInteger : kFloat, take(end));
  }

  void string() {
    const int first_line = line_;
    const std::string_view quote = take(1);
    std::string value;
    while (!accept(quote)) {
      if (rest_.empty()) fail("line {}: a string is never closed", first_line);
      if (accept("\\")) {
        escape(value);
      } else {
        value += take(1);
      }
    }
    tokens_.push_back({kString, std::move(value), first_line});
  }

  /// As in Python, an unknown escape keeps its backslash.
  void escape(std::string& value) {
    constexpr std::string_view kLetters = "\\'\"abfnrtv0";
    constexpr std::string_view kMeanings("\\'\"\a\b\f\n\r\t\v\0", kLetters.size());
    if (is_one_of(0, kLetters)) {
      value += kMeanings[kLetters.find(take(1))];
    } else if (is_one_of(0, "xuU")) {
      const std::size_t size = rest_[0] == 'x' ? 2 : rest_[0] == 'u' ? 4 : 8;
      const std::string_view digits = take(1 + size).substr(1);
      std::uint32_t code = 0;
      const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16);
      if (error != std::errc() || end != digits.data() + size || code > 0x10FFFF) {
        fail("line {}: a string has a malformed escape", line_);
      }
      append_character(value, code);
    } else if (!accept("\n")) {
      value += '\\';
    }
  }

  std::string_view source_;
  std::string_view rest_;
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> lex(std::string_view source) { return Lexer(normalised(source)).run(); }

}  // namespace varve::jinja
