#include "text/jinja/value.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "text/jinja/limits.h"
#include "text/utf8.h"

namespace varve::jinja {
namespace {

using enum Value::Kind;

constexpr std::array<std::string_view, 11> kKindNames = {
    "an undefined value", "none",        "a boolean",  "an integer",    "a float", "a string", "a list",
    "a mapping",          "a namespace", "a function", "a long integer"};

/// Most mappings have no more entries than this, and are searched faster than they could be indexed.
constexpr std::size_t kUnindexed = 12;

/// The shortest digits that read back exactly, laid out as Python does.
std::string float_text(double number) {
  const double size = std::abs(number);
  const bool fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 32> digits{};
  char* end = std::to_chars(digits.data(), digits.data() + digits.size(), number,
                            fixed ? std::chars_format::fixed : std::chars_format::scientific)
                  .ptr;
  std::string text(digits.data(), end);
  return fixed && text.find('.') == text.npos ? text + ".0" : text;
}

std::string string_repr(std::string_view text) {
  const char quote = text.find('\'') != text.npos && text.find('"') == text.npos ? '"' : '\'';
  std::string out(1, quote);
  for (const char byte : text) {
    if (byte == quote || byte == '\\') {
      out += {'\\', byte};
    } else if (const std::size_t at = std::string_view("\n\r\t").find(byte); at != text.npos) {
      out += {'\\', "nrt"[at]};
    } else if (static_cast<unsigned char>(byte) < 0x20 || byte == 0x7F) {
      out += message("\\x{:02x}", static_cast<int>(byte));
    } else {
      out += byte;
    }
  }
  return out + quote;
}

}  // namespace

template <class T>
struct Value::Container {
  T contents;
  Extent extent;
};

void Value::Extent::include(const Value& item) {
  const Extent inner = item.extent();
  depth = std::max(depth, inner.depth + 1);
  bytes += sizeof(Value) + inner.bytes;
  if (depth > kMaxNesting) fail("nested more than {} deep", kMaxNesting);
  check_size(bytes);
}

Value::Value(std::string text) {
  check_size(text.size());
  data_ = std::make_shared<const std::string>(std::move(text));
}

Value::Value(List items) {
  Extent whole;
  for (const Value& item : items) whole.include(item);
  data_ = std::make_shared<const Container<List>>(Container<List>{std::move(items), whole});
}

Value::Value(Mapping entries) {
  Extent whole;
  for (const auto& [key, value] : entries) {
    whole.bytes += key.size();
    whole.include(value);
  }
  data_ = std::make_shared<const Container<Mapping>>(Container<Mapping>{std::move(entries), whole});
}

Value::Value(Function function) : data_(std::make_shared<const Function>(std::move(function))) {}
Value::Value(const Value&) = default;
Value::Value(Value&&) noexcept = default;
Value& Value::operator=(const Value&) = default;
Value& Value::operator=(Value&&) noexcept = default;
Value::~Value() = default;

Value::Extent Value::extent() const {
  if (is(kList)) return std::get<std::shared_ptr<const Container<List>>>(data_)->extent;
  if (is(kMapping)) return std::get<std::shared_ptr<const Container<Mapping>>>(data_)->extent;
  return {.bytes = is(kString) ? string().size() : 0};
}

std::string_view Value::kind_name() const { return kKindNames[data_.index()]; }

void Value::expect(Kind wanted) const {
  if (!is(wanted)) fail("expected {}, found {}", kKindNames[static_cast<std::size_t>(wanted)], kind_name());
}

bool Value::truthy() const {
  if (is_number()) return number() != 0;
  if (is(kString)) return !string().empty();
  if (is(kList)) return !list().empty();
  if (is(kMapping)) return mapping().size() > 0;
  return is_given();
}

std::int64_t Value::integer() const {
  if (is(kBoolean)) return std::get<bool>(data_) ? 1 : 0;
  expect(kInteger);
  return std::get<std::int64_t>(data_);
}

double Value::number() const { return is(kFloat) ? std::get<double>(data_) : static_cast<double>(integer()); }

const std::string& Value::string() const {
  expect(kString);
  return *std::get<std::shared_ptr<const std::string>>(data_);
}

const List& Value::list() const {
  expect(kList);
  return std::get<std::shared_ptr<const Container<List>>>(data_)->contents;
}

const Mapping& Value::mapping() const {
  expect(kMapping);
  return std::get<std::shared_ptr<const Container<Mapping>>>(data_)->contents;
}

Mapping& Value::attributes() const {
  expect(kNamespace);
  return *std::get<Mapping*>(data_);
}

const Function& Value::function() const {
  expect(kFunction);
  return *std::get<std::shared_ptr<const Function>>(data_);
}

List Value::items() const {
  List items;
  if (is(kMapping)) {
    for (const auto& entry : mapping()) items.emplace_back(entry.first);
  } else if (is(kString)) {
    check_size(string().size() * sizeof(Value));
    for (std::string_view rest = string(); !rest.empty(); rest.remove_prefix(first_character_size(rest))) {
      items.emplace_back(rest.substr(0, first_character_size(rest)));
    }
  } else if (is_defined()) {
    items = list();
  }
  return items;
}

std::string Value::text() const {
  if (is(kString)) return string();
  return is_defined() ? repr() : "";
}

std::string Value::repr() const {
  std::string parts;
  const auto add = [&](const std::string& part) { parts.append(parts.empty() ? "" : ", ").append(part); };
  switch (kind()) {
    case kUndefined:
      return "Undefined";
    case kNone:
      return "None";
    case kBoolean:
      return truthy() ? "True" : "False";
    case kInteger:
      return std::to_string(integer());
    case kLongInteger:
      return *std::get<LongInteger>(data_).digits;
    case kFloat:
      return float_text(number());
    case kString:
      return string_repr(string());
    case kList:
      for (const Value& item : list()) add(item.repr());
      return "[" + parts + "]";
    case kMapping:
      for (const auto& [key, value] : mapping()) add(string_repr(key) + ": " + value.repr());
      return "{" + parts + "}";
    default:
      return message("<{}>", kind_name());
  }
}

bool operator==(const Value& left, const Value& right) {
  if (left.is_integral() && right.is_integral()) return left.integer() == right.integer();
  if (left.is_number() && right.is_number()) return left.number() == right.number();
  if (left.kind() != right.kind()) return false;
  switch (left.kind()) {
    case kString:
      return left.string() == right.string();
    case kList:
      return left.list() == right.list();
    case kMapping:
      return left.mapping().size() == right.mapping().size() &&
             std::ranges::all_of(left.mapping(), [&](const Mapping::Entry& entry) {
               return right.mapping().get(entry.first) == entry.second;
             });
    case kNamespace:
      return &left.attributes() == &right.attributes();
    case kFunction:
      return &left.function() == &right.function();
    default:
      return left.repr() == right.repr();
  }
}

Mapping::Mapping(std::initializer_list<Entry> entries) {
  entries_.reserve(entries.size());
  for (const auto& [key, value] : entries) set(key, value);
}

std::size_t Mapping::position(std::string_view key) const {
  for (std::size_t at = 0; at < std::min(size(), kUnindexed); ++at) {
    if (entries_[at].first == key) return at;
  }
  const auto indexed = index_.find(key);
  return indexed == index_.end() ? size() : indexed->second;
}

const Value* Mapping::find(std::string_view key) const {
  const std::size_t at = position(key);
  return at < size() ? &entries_[at].second : nullptr;
}

Value Mapping::get(std::string_view key) const {
  const Value* value = find(key);
  return value != nullptr ? *value : Value();
}

void Mapping::set(std::string_view key, Value value) {
  const std::size_t at = position(key);
  if (at < size()) {
    entries_[at].second = std::move(value);
    return;
  }
  if (at >= kUnindexed) index_.emplace(key, at);
  entries_.emplace_back(key, std::move(value));
}

Value Arguments::get(std::size_t position, std::string_view name, const Value& fallback) const {
  if (position < positional.size()) return positional[position];
  const Value* value = named.find(name);
  return value != nullptr ? *value : fallback;
}

Arguments Arguments::after(std::size_t count) const {
  const auto skipped = static_cast<std::ptrdiff_t>(std::min(count, positional.size()));
  return {List(positional.begin() + skipped, positional.end()), named};
}

}  // namespace varve::jinja
