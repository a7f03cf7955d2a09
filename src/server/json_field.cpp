#include "server/json_field.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <span>

#include "base/error.h"
#include "text/surrogates.h"

namespace varve {
namespace {

/// Builds a document in linear time and to a limited depth and size. The library's own builder has no limit, and
/// searches an ordered object for each key that it adds.
class Builder final : public Json::json_sax_t {
 public:
  Json take() { return std::move(open_.front().values.front()); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(std::int64_t value) override { return add(value); }
  bool number_unsigned(std::uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(Json::binary_t& /*value*/) override { return false; }
  bool start_array(std::size_t /*size*/) override { return open({.is_list = true}); }
  bool start_object(std::size_t /*size*/) override { return open({}); }
  bool end_array() override { return add(std::move(close().values)); }

  bool key(std::string& key) override {
    open_.back().keys.push_back(std::move(key));
    return true;
  }

  bool end_object() override {
    auto [keys, values, is_list] = close();
    Json::object_t object;
    object.reserve(keys.size());
    for (std::size_t i = 0; i < keys.size(); ++i) object.emplace_back(std::move(keys[i]), std::move(values[i]));
    return add(std::move(object));
  }

  bool parse_error(std::size_t position, const std::string& /*token*/, const Json::exception& error) override {
    std::string_view reason = error.what();  // "[id] where - reason; last read: 'text of any length'"
    reason = reason.substr(0, reason.find("; last read"));
    const std::size_t dash = reason.find(" - ");
    reason.remove_prefix(dash != reason.npos ? dash + 3 : reason.find(' ') + 1);
    throw RequestError(path(), message("the request body is not valid JSON at byte {}: {:.100}", position, reason));
  }

 private:
  struct Container {
    std::vector<std::string> keys;
    Json::array_t values;
    bool is_list = false;
  };

  /// Of the value that is being read.
  std::string path() const {
    std::string path;
    for (const auto& [keys, values, is_list] : std::span(open_).subspan(1)) {
      if (is_list) path += message("[{}]", values.size());
      if (keys.size() > values.size()) path += message("{}{:.40}", path.empty() ? "" : ".", keys.back());
    }
    return path;
  }

  bool add(Json value) {
    if (++values_ > kMaxJsonValues) {
      throw RequestError(path(), message("the request body holds more than {} values", kMaxJsonValues));
    }
    open_.back().values.push_back(std::move(value));
    return true;
  }

  bool open(Container container) {
    if (open_.size() > kMaxJsonDepth) {
      throw RequestError("", message("the request body is nested more than {} levels deep", kMaxJsonDepth));
    }
    open_.push_back(std::move(container));
    return true;
  }

  Container close() {
    Container container = std::move(open_.back());
    open_.pop_back();
    return container;
  }

  std::vector<Container> open_{1};  // the first holds the document
  std::size_t values_ = 0;
};

/// Numbers are quoted back; other values may be large or private.
std::string describe(const Json& value) {
  if (value.is_string()) return "a string";
  if (value.is_array()) return "an array";
  if (value.is_object()) return "an object";
  return value.dump();
}

}  // namespace

Field::Field(const Json* value, std::string path)
    : value_(value != nullptr && !value->is_null() ? value : nullptr), path_(std::move(path)) {}

bool Field::is_text() const { return *this && value_->is_string(); }
bool Field::is_list() const { return *this && value_->is_array(); }
bool Field::is_number() const { return *this && value_->is_number(); }
bool Field::is_flag() const { return *this && value_->is_boolean(); }

void Field::refuse(std::string_view complaint) const { throw RequestError(path_, message("{} {}", path_, complaint)); }

void Field::expect(bool holds, std::string_view kind) const {
  if (!*this) refuse(message("is required, and must be {}", kind));
  if (!holds) refuse(message("must be {}, not {}", kind, describe(*value_)));
}

Field Field::operator[](std::string_view key) const {
  std::string path = path_.empty() ? std::string(key) : message("{}.{}", path_, key);
  if (!*this) return {nullptr, std::move(path)};
  expect(value_->is_object(), "an object");
  const Json* found = nullptr;
  for (const auto& [name, value] : value_->get_ref<const Json::object_t&>()) {
    if (name == key) found = &value;  // the last of a repeated key counts
  }
  return {found, std::move(path)};
}

std::vector<std::pair<std::string_view, Field>> Field::members() const {
  if (!*this) return {};
  expect(value_->is_object(), "an object");
  std::vector<std::pair<std::string_view, Field>> members;
  for (const auto& [name, value] : value_->get_ref<const Json::object_t&>()) {
    members.emplace_back(name, Field(&value, message("{}.{:.40}", path_, name)));
  }
  return members;
}

std::size_t Field::size() const {
  if (!*this) return 0;
  expect(value_->is_array(), "an array");
  return value_->size();
}

Field Field::at(std::size_t index) const { return {&value_->at(index), message("{}[{}]", path_, index)}; }

const std::string& Field::text() const {
  expect(is_text(), "a string");
  return value_->get_ref<const std::string&>();
}

std::string Field::text_or(std::string_view fallback) const { return *this ? text() : std::string(fallback); }

bool Field::flag_or(bool fallback) const {
  if (!*this) return fallback;
  expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

std::int64_t Field::integer(std::int64_t least, std::int64_t most) const {
  const double value = is_number() ? value_->get<double>() : NAN;
  if (value != std::floor(value) || value < static_cast<double>(least) || value > static_cast<double>(most)) {
    expect(false, message("an integer from {} to {}", least, most));
  }
  return static_cast<std::int64_t>(value);
}

std::uint64_t Field::bits() const {
  expect(*this && value_->is_number_integer(), "a 64-bit integer");
  return value_->get<std::uint64_t>();
}

double Field::number(double least, double most) const {
  const double value = is_number() ? value_->get<double>() : NAN;
  expect(value >= least && value <= most, message("a number from {} to {}", least, most));
  return value;
}

std::string Field::object_text() const {
  expect(*this && value_->is_object(), "an object");
  return to_text(*value_);
}

std::string Field::json_or(std::string_view fallback) const { return *this ? to_text(*value_) : std::string(fallback); }

JsonBody::JsonBody(std::string_view text) {
  Builder builder;
  Json::sax_parse(without_lone_surrogates(text), &builder);
  root_ = std::make_unique<Json>(builder.take());
  if (!root_->is_object()) throw RequestError("", "the request body must be a JSON object, not " + describe(*root_));
}

JsonBody::~JsonBody() = default;

std::string to_text(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace varve
