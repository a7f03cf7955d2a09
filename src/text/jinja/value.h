#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace varve::jinja {

class Value;
class Mapping;
struct Arguments;
using List = std::vector<Value>;
using Function = std::function<Value(const Arguments&)>;

/// A Python value, cheap to copy. All are immutable but namespaces, which the evaluator owns, so there are no cycles.
/// Tuples are lists. Whatever Python would raise is thrown as Error.
class Value {
 public:
  enum class Kind {
    kUndefined,
    kNone,
    kBoolean,
    kInteger,
    kFloat,
    kString,
    kList,
    kMapping,
    kNamespace,
    kFunction,
    kLongInteger,
  };

  /// An integer from JSON that needs more than 64 bits. It can only be printed.
  struct LongInteger {
    std::shared_ptr<const std::string> digits;
  };

  Value() = default;
  Value(std::nullptr_t) : data_(nullptr) {}
  Value(bool flag) : data_(flag) {}
  Value(std::int64_t integer) : data_(integer) {}
  Value(int integer) : data_(std::int64_t{integer}) {}
  Value(std::size_t count) : data_(static_cast<std::int64_t>(count)) {}
  Value(double number) : data_(number) {}
  Value(std::string text);
  Value(std::string_view text) : Value(std::string(text)) {}
  Value(const char* text) : Value(std::string(text)) {}
  Value(List items);
  Value(Mapping entries);
  explicit Value(Mapping* attributes) : data_(attributes) {}
  explicit Value(Function function);
  explicit Value(LongInteger integer) : data_(std::move(integer)) {}
  Value(const Value&);
  Value(Value&&) noexcept;
  Value& operator=(const Value&);
  Value& operator=(Value&&) noexcept;
  ~Value();

  Kind kind() const { return static_cast<Kind>(data_.index()); }
  bool is(Kind other) const { return kind() == other; }
  bool is_defined() const { return !is(Kind::kUndefined); }
  bool is_given() const { return is_defined() && !is(Kind::kNone); }
  bool is_integral() const { return is(Kind::kBoolean) || is(Kind::kInteger); }
  bool is_number() const { return is_integral() || is(Kind::kFloat); }
  bool truthy() const;
  /// "a string", for messages.
  std::string_view kind_name() const;

  // Each of these fails for a value of another kind.
  std::int64_t integer() const;
  double number() const;
  const std::string& string() const;
  const List& list() const;
  const Mapping& mapping() const;
  Mapping& attributes() const;
  const Function& function() const;

  /// What a loop visits: a list's items, a mapping's keys, a string's characters, or nothing if undefined.
  List items() const;

  /// Python's str() and repr().
  std::string text() const;
  std::string repr() const;

  friend bool operator==(const Value& left, const Value& right);

 private:
  template <class T>
  struct Container;

  /// Shared parts count each time they occur, which bounds the cost of printing or comparing a value.
  struct Extent {
    int depth = 0;
    std::size_t bytes = 0;
    void include(const Value& item);
  };

  Extent extent() const;
  void expect(Kind wanted) const;

  std::variant<std::monostate, std::nullptr_t, bool, std::int64_t, double, std::shared_ptr<const std::string>,
               std::shared_ptr<const Container<List>>, std::shared_ptr<const Container<Mapping>>, Mapping*,
               std::shared_ptr<const Function>, LongInteger>
      data_;
};

/// A dictionary with strings for keys, in the order in which they were first set.
class Mapping {
 public:
  using Entry = std::pair<std::string, Value>;

  Mapping() = default;
  Mapping(std::initializer_list<Entry> entries);

  /// Null if there is none.
  const Value* find(std::string_view key) const;
  /// Undefined if there is none.
  Value get(std::string_view key) const;
  void set(std::string_view key, Value value);

  std::size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::size_t position(std::string_view key) const;

  std::vector<Entry> entries_;
  std::map<std::string, std::size_t, std::less<>> index_;  // of the entries after the first few
};

struct Arguments {
  List positional;
  Mapping named;

  /// The argument at `position` or called `name`, else `fallback`.
  Value get(std::size_t position, std::string_view name = {}, const Value& fallback = {}) const;
  /// Without the first `count` positional ones.
  Arguments after(std::size_t count) const;
};

}  // namespace varve::jinja
