#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "app/connect/edits.h"
#include "base/error.h"

namespace varve::connect {
namespace {

constexpr std::string_view kSpace = " \t\n";
constexpr std::size_t kNowhere = std::string_view::npos;

/// Just after the string that opens at `at`.
std::size_t end_of_string(std::string_view json, std::size_t at) {
  for (++at; at < json.size() && json[at] != '"'; ++at) at += json[at] == '\\' ? 1 : 0;
  return at + 1;
}

/// With spaces for its comments and trailing commas, so that all else stays where it is.
std::string strict_form(std::string text) {
  std::size_t last = kNowhere;  // of what is not space
  for (std::size_t at = 0, end = 0; at < text.size(); at = end) {
    const std::string_view rest = std::string_view(text).substr(at);
    end = text[at] == '"' ? end_of_string(text, at) : at + 1;
    if (rest.starts_with("//") || rest.starts_with("/*")) {
      const std::string_view closer = rest[1] == '/' ? "\n" : "*/";
      end = std::min(text.find(closer, at + 2), text.size());
      if (end == text.size() && closer != "\n") fail("a comment is never closed");
      end = std::min(end + closer.size(), text.size());
      std::replace_if(&text[at], &text[end], [](char letter) { return letter != '\n'; }, ' ');
    } else if (kSpace.find(text[at]) == kNowhere) {
      if ((text[at] == '}' || text[at] == ']') && last != kNowhere && text[last] == ',') text[last] = ' ';
      last = at;
    }
  }
  return text;
}

void check(const std::string& json) {
  bool is_object = false;
  try {
    is_object = nlohmann::json::parse(json).is_object();
  } catch (const nlohmann::json::exception& error) {
    // Not what it last read, which may be a key.
    const std::string_view what = error.what();
    const std::size_t begin = what.find("] ") + 2;
    fail("it is not valid JSON ({})", what.substr(begin, what.find("; last read") - begin));
  }
  if (!is_object) fail("it does not hold a JSON object");
}

struct Span {
  std::size_t begin, end;
};

/// The value that starts at or after `at`, in valid JSON.
Span value_at(std::string_view json, std::size_t at) {
  const std::size_t begin = json.find_first_not_of(kSpace, at);
  if (json[begin] == '"') return {begin, end_of_string(json, begin)};
  if (json[begin] != '{' && json[begin] != '[') return {begin, json.find_first_of(",]} \t\n", begin)};
  at = begin + 1;
  for (int depth = 1; depth > 0; at = json[at] == '"' ? end_of_string(json, at) : at + 1) {
    if (json[at] == '{' || json[at] == '[') ++depth;
    if (json[at] == '}' || json[at] == ']') --depth;
  }
  return {begin, at};
}

/// Of two with one name, the last, as the clients read it.
std::optional<Span> member_of(std::string_view json, Span object, const std::string& name) {
  std::optional<Span> found;
  for (std::size_t at = json.find('"', object.begin); at < object.end;) {
    const std::size_t key_end = end_of_string(json, at);
    const Span value = value_at(json, json.find(':', key_end) + 1);
    if (nlohmann::json::parse(json.substr(at, key_end - at)) == name) found = value;
    at = json.find('"', value.end);
  }
  return found;
}

std::string indent_of_line(std::string_view text, std::size_t at) {
  const std::size_t begin = text.rfind('\n', at) + 1;
  return std::string(text.substr(begin, text.find_first_not_of(" \t", begin) - begin));
}

/// Adds a member after the others, and after any comment on them.
void append(std::string& text, std::string_view json, Span object, const std::string& member) {
  const std::size_t brace = object.end - 1, last = json.find_last_not_of(kSpace, brace - 1);
  const bool empty = last == object.begin;
  const std::size_t first = json.find_first_not_of(kSpace, object.begin + 1);
  const std::string outer = indent_of_line(text, object.begin);
  const std::string inner =
      !empty && json.find('\n', object.begin) < first ? indent_of_line(text, first) : outer + "  ";

  const std::size_t place = text.find_last_not_of(kSpace, brace - 1) + 1;
  const bool has_comma = strict_form(text.substr(last + 1, place - last - 1)).find(',') != kNowhere;
  text.replace(place, brace - place, "\n" + inner + member + "\n" + outer);
  if (!empty && !has_comma) text.insert(last + 1, ",");
}

/// Makes one change towards `setting`. False if more are needed.
bool advance(std::string& text, const Setting& setting) {
  const std::string json = strict_form(text);
  check(json);
  Span place = value_at(json, 0);
  for (const std::string& name : setting.path) {
    if (json[place.begin] != '{') fail("the place for \"{}\" is not an object", name);
    const std::optional<Span> member = member_of(json, place, name);
    if (!member) {
      append(text, json, place, in_quotes(name) + ": {}");
      return false;
    }
    place = *member;
  }
  text.replace(place.begin, place.end - place.begin, setting.value);
  return true;
}

}  // namespace

std::string edit_json(std::string text, std::span<const Setting> settings) {
  if (strict_form(text).find_first_not_of(kSpace) == kNowhere) text += text.empty() ? "{}\n" : "\n{}\n";
  for (const Setting& setting : settings) {
    while (!advance(text, setting)) {
    }
  }
  return text;
}

std::string in_quotes(std::string_view text) { return nlohmann::json(text).dump(); }

}  // namespace varve::connect
