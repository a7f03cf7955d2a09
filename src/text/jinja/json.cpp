#include "text/jinja/json.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/jinja/limits.h"
#include "text/utf8.h"

namespace varve::jinja {
namespace {

using enum Value::Kind;

/// Builds values straight from the parser's events, which keeps the order of keys and the digits of long integers.
class Reader final : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit Reader(const std::function<std::string(std::string_view)>& convert) : convert_(convert) {}

  Value result() const { return open_.front().items.front(); }

  bool null() override { return add(nullptr); }
  bool boolean(bool flag) override { return add(flag); }
  bool number_integer(std::int64_t integer) override { return add(integer); }
  bool number_unsigned(std::uint64_t integer) override {
    if (integer > std::numeric_limits<std::int64_t>::max()) return add_long(std::to_string(integer));
    return add(static_cast<std::int64_t>(integer));
  }
  bool number_float(double number, const std::string& spelling) override {
    return spelling.find_first_of(".eE") == spelling.npos ? add_long(spelling) : add(number);
  }
  bool string(std::string& text) override { return add(convert_ ? convert_(text) : text); }
  bool key(std::string& text) override { return string(text); }
  bool binary(binary_t& /*bytes*/) override { return false; }

  bool start_array(std::size_t /*size*/) override {
    if (open_.size() > kMaxNesting) fail("nested more than {} deep", kMaxNesting);
    open_.emplace_back();
    return true;
  }
  bool end_array() override { return add(close()); }

  bool start_object(std::size_t size) override { return start_array(size); }
  bool end_object() override {
    const List items = close();
    Mapping entries;
    for (std::size_t at = 0; at < items.size(); at += 2) entries.set(items[at].string(), items[at + 1]);
    return add(std::move(entries));
  }

  bool parse_error(std::size_t at, const std::string& /*token*/, const nlohmann::json::exception& /*error*/) override {
    fail("not valid JSON at byte {}", at);
  }

 private:
  struct Container {
    List items;  // of an object: keys and values in turn
  };

  bool add(Value value) {
    open_.back().items.push_back(std::move(value));
    return true;
  }
  bool add_long(const std::string& digits) {
    return add(Value(Value::LongInteger{std::make_shared<const std::string>(digits)}));
  }
  List close() {
    List items = std::move(open_.back().items);
    open_.pop_back();
    return items;
  }

  const std::function<std::string(std::string_view)>& convert_;
  std::vector<Container> open_{1};
};

class Writer {
 public:
  explicit Writer(const JsonStyle& style) : style_(style) {}

  std::string take() { return std::move(out_); }

  void write(const Value& value, int depth) {
    switch (value.kind()) {
      case kNone:
        out_ += "null";
        break;
      case kBoolean:
        out_ += value.truthy() ? "true" : "false";
        break;
      case kInteger:
      case kLongInteger:
      case kFloat:
        out_ += value.repr();
        break;
      case kString:
        write_string(value.string());
        break;
      case kList:
        write_items("[]", value.list(), depth, [&](const Value& item) { write(item, depth + 1); });
        break;
      case kMapping:
        write_mapping(value.mapping(), depth);
        break;
      default:
        fail("{} cannot be written as JSON", value.kind_name());
    }
  }

 private:
  void write_mapping(const Mapping& mapping, int depth) {
    std::vector<const Mapping::Entry*> entries;
    for (const Mapping::Entry& entry : mapping) entries.push_back(&entry);
    if (style_.sort_keys) std::ranges::sort(entries, {}, &Mapping::Entry::first);
    write_items("{}", entries, depth, [&](const Mapping::Entry* entry) {
      write_string(entry->first);
      out_ += style_.key_separator;
      write(entry->second, depth + 1);
    });
  }

  template <class Items, class WriteItem>
  void write_items(std::string_view brackets, const Items& items, int depth, const WriteItem& write_item) {
    out_ += brackets.front();
    for (const auto& item : items) {
      if (&item != items.data()) out_ += style_.item_separator;
      new_line(depth + 1);
      write_item(item);
      check_size(out_.size());
    }
    if (!items.empty()) new_line(depth);
    out_ += brackets.back();
  }

  void new_line(int depth) {
    if (!style_.indent) return;
    check_size(style_.indent->size() * depth);
    out_ += '\n';
    for (int level = 0; level < depth; ++level) out_ += *style_.indent;
  }

  void write_string(std::string_view text) {
    out_ += '"';
    while (!text.empty()) {
      const auto plain = std::ranges::find_if(
          text, [](unsigned char byte) { return byte < 0x20 || byte >= 0x7F || byte == '"' || byte == '\\'; });
      out_.append(text.begin(), plain);
      text = {plain, text.end()};
      if (text.empty()) break;
      const std::string_view character = text.substr(0, first_character_size(text));
      const char32_t code = first_character(character);
      if (const std::size_t at = std::string_view("\"\\\b\f\n\r\t").find(character); at != text.npos) {
        out_ += {'\\', R"("\bfnrt)"[at]};
      } else if (code < 0x20 || (style_.ensure_ascii && (code == 0x7F || character.size() > 1))) {
        write_escape(code);
      } else {
        out_ += character;
      }
      text.remove_prefix(character.size());
    }
    out_ += '"';
  }

  void write_escape(std::uint32_t code) {
    if (code > 0xFFFF) {
      write_escape(0xD800 + ((code - 0x10000) >> 10));
      code = 0xDC00 + (code & 0x3FF);
    }
    out_ += message("\\u{:04x}", code);
  }

  const JsonStyle& style_;
  std::string out_;
};

}  // namespace

Value from_json(std::string_view json, const std::function<std::string(std::string_view)>& convert) {
  Reader reader(convert);
  nlohmann::json::sax_parse(json, &reader);
  return reader.result();
}

std::optional<Value> try_from_json(std::string_view json) {
  try {
    return from_json(json);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string to_json(const Value& value, const JsonStyle& style) {
  Writer writer(style);
  writer.write(value, 0);
  return writer.take();
}

}  // namespace varve::jinja
