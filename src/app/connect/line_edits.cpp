#include <algorithm>
#include <sstream>

#include "app/connect/edits.h"
#include "base/error.h"
#include "text/utf8.h"

namespace varve::connect {
namespace {

using Lines = std::vector<std::string>;

constexpr std::size_t kNowhere = std::string::npos;

Lines lines_of(std::string text) {
  std::istringstream stream(std::move(text));
  Lines lines;
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

std::string text_of(const Lines& lines) {
  std::string text;
  for (const std::string& line : lines) text += line + "\n";
  return text;
}

/// Neither blank nor a comment.
bool has_content(const std::string& line) { return !trim(line).empty() && !trim(line).starts_with('#'); }

std::size_t indent_of(const std::string& line) { return line.find_first_not_of(' '); }

/// What stands before `separator`, without spaces and quotes. Empty if there is none.
std::string key_of(const std::string& line, char separator) {
  std::string key = line.find(separator) == kNowhere ? "" : line.substr(0, line.find(separator));
  std::erase_if(key, [](char letter) { return letter == ' ' || letter == '\t' || letter == '"' || letter == '\''; });
  return key;
}

/// The lines from `begin` up to `end`.
struct Range {
  std::size_t begin, end;
};

/// The YAML entry for `key` among those in `block` at `indent`, up to its last line with content. If there is none, it
/// is an empty range at the block's end.
Range yaml_entry(const Lines& lines, Range block, std::size_t indent, const std::string& key) {
  Range found{block.end, block.end};
  bool inside = false;
  for (std::size_t at = block.begin; at < block.end; ++at) {
    const std::string& line = lines[at];
    if (!has_content(line) || line.starts_with("---")) continue;
    const bool is_item = trim(line).starts_with("- ");
    if (indent_of(line) <= indent && !is_item) {
      inside = key_of(line, ':') == key;
      if (inside) found.begin = at;
    }
    if (inside) found.end = at + 1;
  }
  return found;
}

void check_yaml(const Lines& lines) {
  bool begun = false;
  for (std::size_t at = 0; at < lines.size(); ++at) {
    const std::string& line = lines[at];
    if (!has_content(line) || (!begun && trim(line) == "---")) continue;
    const bool is_key = indent_of(line) == 0 && !key_of(line, ':').empty() && line.find_first_of("{[?-\t") != 0;
    const bool goes_on = begun && (line.starts_with(' ') || line.starts_with("- ") || line.find_first_of("]}") == 0);
    if (!is_key && !goes_on)
      fail("line {} is not part of one YAML mapping, begun at the margin and indented with spaces", at + 1);
    begun = true;
  }
}

void set_in_yaml(Lines& lines, const std::string& parent, const std::string& key, const std::string& value) {
  Range block = yaml_entry(lines, {0, lines.size()}, 0, parent);
  if (block.begin == block.end) {
    lines.push_back(parent + ":");
    ++block.end;
  }
  std::string& opening = lines[block.begin++];
  if (const std::string rest = opening.substr(opening.find(':') + 1); has_content(rest)) {
    const bool is_plain = trim(rest) == "{}" || trim(rest).find_first_of("{[&*!|>") != 0;
    if (!is_plain || block.begin < block.end) fail("\"{}\", on line {}, is not a plain block", parent, block.begin);
    opening = parent + ":";  // a single value was the short form of the block
  }

  const auto first = std::find_if(lines.begin() + block.begin, lines.begin() + block.end, has_content);
  const bool empty = first == lines.begin() + block.end;
  if (!empty && trim(*first).find_first_of("-{[") == 0)
    fail("\"{}\", on line {}, is not a plain block", parent, block.begin);
  const std::size_t indent = empty ? 2 : indent_of(*first);
  const Range entry = yaml_entry(lines, block, indent, key);
  if (entry.begin < entry.end && lines[entry.begin].find(": &") != kNowhere) {
    fail("other settings may refer to the one on line {}", entry.begin + 1);
  }
  const auto place = lines.erase(lines.begin() + entry.begin, lines.begin() + entry.end);
  lines.insert(place, message("{:{}}{}: {}", "", indent, key, value));
}

/// Whether a TOML line opens or closes a string of several lines.
bool toggles_long_string(const std::string& line) {
  bool toggles = false;
  for (const char* mark : {R"(""")", "'''"}) {
    for (std::size_t at = line.find(mark); at != kNowhere; at = line.find(mark, at + 3)) toggles = !toggles;
  }
  return toggles;
}

/// Returns whether `key` was there, before any table.
bool replace_in_toml(Lines& lines, const std::string& key, const std::string& replacement) {
  bool found = false, in_table = false, in_string = false;
  for (std::size_t at = 0; at < lines.size(); ++at) {
    std::string& line = lines[at];
    const bool is_text = in_string || !has_content(line);
    if (in_string || has_content(line)) in_string = in_string != toggles_long_string(line);
    if (is_text) continue;

    const bool is_table = trim(line).starts_with('[');
    in_table = in_table || is_table;
    if (in_table && !is_table) continue;
    const std::string name = is_table ? key_of(line, ']').erase(0, 1) : key_of(line, '=');
    if (name == key && !is_table && !in_string) {
      line = replacement;
      found = true;
    } else if ((name + ".").starts_with(key + ".") || key.starts_with(name + ".")) {
      fail("line {} sets {} in another form", at + 1, key);
    }
  }
  return found;
}

}  // namespace

std::string edit_yaml(std::string text, std::span<const Setting> settings) {
  Lines lines = lines_of(std::move(text));
  check_yaml(lines);
  for (const Setting& setting : settings) set_in_yaml(lines, setting.path.at(0), setting.path.at(1), setting.value);
  return text_of(lines);
}

std::string edit_toml(std::string text, std::span<const Setting> settings) {
  Lines lines = lines_of(std::move(text)), added;
  for (const Setting& setting : settings) {
    const std::string line = setting.path.at(0) + " = " + setting.value;
    if (!replace_in_toml(lines, setting.path.at(0), line)) added.push_back(line);
  }
  return text_of(added) + text_of(lines);
}

std::string edit_environment(std::string text, std::span<const Setting> settings) {
  Lines lines = lines_of(std::move(text));
  for (const Setting& setting : settings) {
    const std::string& name = setting.path.at(0);
    const auto sets_it = [&](const std::string& line) { return key_of(line, '=') == name; };
    if (std::ranges::none_of(lines, sets_it)) lines.push_back(name + "=");
    std::ranges::replace_if(lines, sets_it, name + "=" + setting.value);
  }
  return text_of(lines);
}

}  // namespace varve::connect
