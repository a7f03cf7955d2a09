#include "app/config/reading.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "app/config/spelling.h"
#include "base/error.h"
#include "format/saved_text.h"
#include "platform/file.h"
#include "platform/folders.h"
#include "text/utf8.h"

namespace varve::config {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostBytes = std::size_t{1} << 20;
constexpr std::size_t kMostValues = 10'000;
constexpr int kMostLevels = 16;

std::ptrdiff_t line_at(std::string_view text, std::size_t offset) {
  return 1 + std::ranges::count(text.substr(0, offset), '\n');
}

/// Never quotes the text, which may hold a key.
std::string cause_of(const Json::exception& error, std::string_view before, std::string_view here) {
  std::string_view reason = error.what();  // "[id] where - reason; last read: 'text'"
  reason = reason.substr(0, reason.find("; last read"));
  if (const std::size_t dash = reason.find(" - "); dash != reason.npos) reason.remove_prefix(dash + 3);

  const auto mentions = [&](std::string_view words) { return reason.find(words) != reason.npos; };
  if (mentions("after backslash") || mentions("must be followed by 4 hex")) {
    return R"(a backslash must be written twice, as in "E:\\models", or as a slash)";
  }
  if (mentions("invalid string")) return std::string(reason);
  if (mentions("unexpected ']'") || mentions("unexpected '}'; expected string") ||
      (here.starts_with('}') && trim_end(before).ends_with(','))) {
    return "a comma must not come before the closing bracket, and each bracket needs its match";
  }
  if (here.starts_with('#')) return "a comment starts with //, not #";
  if (here.starts_with('\'') || (!here.empty() && static_cast<unsigned char>(here.front()) >= 0x80)) {
    return "quotes must be straight and double, and commas, colons and spaces plain ASCII";
  }
  if (here.starts_with('`')) return "take out the lines of backticks, which belong to the page that it was copied from";
  if (mentions("unexpected end of input") || mentions("empty input"))
    return "the file is empty, or ends before its last bracket";
  if (mentions("invalid literal"))
    return "text needs double quotes, as in \"128k\", a number is digits, and true and false are lower case";
  if (mentions("unexpected string literal") && !mentions("':'")) return "a comma is missing before this";
  return message("{:.100}", reason);
}

}  // namespace

std::string read_text(const fs::path& path) {
  if (File(path).size() > kMostBytes) fail("{} is too large: the limit is 1 MiB", path.string());
  const std::string text = plain_text(read_file(path));
  if (text.find('\0') != std::string::npos) fail("{} is UTF-16 or not text; save it as UTF-8", path.string());
  if (const std::string valid = valid_utf8(text); valid != text) {
    const std::size_t first = std::ranges::mismatch(text, valid).in1 - text.begin();
    fail("{}: line {} is not UTF-8; save the file in that encoding", path.string(), line_at(text, first));
  }
  return text;
}

Document parse(const std::string& text) {
  Document document;
  std::vector<std::set<std::string>> keys;  // of each object that is open
  std::size_t values = 0;
  const auto watch = [&](int depth, Json::parse_event_t event, const Json& read) {
    using enum Json::parse_event_t;
    if (depth > kMostLevels || ++values > kMostValues) fail("it has far too many values or levels for a config file");
    if (read.is_string() && read.get<std::string>().find('\0') != std::string::npos) fail("it holds \\u0000");
    if (event == object_start) keys.emplace_back();
    if (event == object_end) keys.pop_back();
    if (event == key && !keys.back().insert(read.get<std::string>()).second) {
      document.repeated.push_back(message("{:.60}", read.get<std::string>()));
    }
    return true;
  };
  try {
    document.json = Json::parse(text, watch, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::parse_error& error) {
    const std::size_t at = std::min(error.byte - 1, text.size());
    const std::string_view all = text;
    fail("line {} is not JSON: {}", line_at(all, at), cause_of(error, all.substr(0, at), all.substr(at)));
  } catch (const Json::out_of_range&) {
    fail("a number in it is too large");
  }
  if (!document.json.is_object()) fail("it must be one JSON object, between {{ and }}");
  return document;
}

std::string text_of(const Json& value, const std::string& origin) {
  if (value.is_string()) return std::string(trim(value.get_ref<const std::string&>()));
  if (!value.is_number()) fail("{} must be a string or a number, not {}", origin, value.type_name());
  const double number = value.get<double>();
  return value.is_number_float() && number == std::floor(number) ? message("{:.0f}", number) : value.dump();
}

std::vector<std::string> texts_of(const Json& value, const std::string& origin) {
  if (!value.is_array()) return {text_of(value, origin)};
  std::vector<std::string> texts;
  for (const Json& item : value) texts.push_back(text_of(item, message("{}[{}]", origin, texts.size())));
  return texts;
}

std::string joined(std::span<const std::string> texts, std::string_view separator) {
  std::string all;
  for (const std::string& text : texts) all.append(&text == texts.data() ? "" : separator).append(text);
  return all;
}

std::string path_from(const fs::path& folder, const std::string& text, const std::string& origin) {
  if (std::ranges::any_of(text, [](unsigned char letter) { return letter < ' '; })) {
    fail(R"({} has a control character; a backslash must be written twice, as in "E:\\new", or as a slash)", origin);
  }
  if (text.starts_with("~/")) return user_folder("", text.c_str() + 2).string();
  return (folder / text).string();
}

void refuse_unknown_keys(const Json& object, const std::string& prefix, std::span<const std::string> known) {
  for (const auto& [key, value] : object.items()) {
    if (std::ranges::find(known, key) != known.end()) continue;
    const std::string meant = likely_meant(key, known);
    fail("there is no key {}{:.60}; {}", prefix, key,
         meant.empty() ? "the keys are " + joined(known, ", ") : "did you mean " + meant + "?");
  }
}

}  // namespace varve::config
