#include <deque>

#include "text/jinja/builtins.h"
#include "text/jinja/limits.h"
#include "text/jinja/operators.h"
#include "text/jinja/template.h"

namespace varve::jinja {
namespace {

/// The variables of the template, of a macro's call or of one pass of a loop.
struct Scope {
  const Scope* outer = nullptr;
  Mapping variables;

  Value find(std::string_view name) const {
    if (const Value* value = variables.find(name)) return *value;
    return outer != nullptr ? outer->find(name) : global_functions().get(name);
  }

  void assign(const std::vector<std::string>& targets, const Value& value) {
    const List parts = targets.size() == 1 ? List(1, value) : value.items();
    if (parts.size() != targets.size()) fail("{} values cannot be given to {} names", parts.size(), targets.size());
    for (std::size_t at = 0; at < parts.size(); ++at) variables.set(targets[at], parts[at]);
  }
};

Value loop_variable(const List& items, std::size_t at) {
  const std::size_t size = items.size();
  return Mapping{{"index0", at},
                 {"index", at + 1},
                 {"first", at == 0},
                 {"last", at + 1 == size},
                 {"length", size},
                 {"revindex0", size - at - 1},
                 {"revindex", size - at},
                 {"previtem", at > 0 ? items[at - 1] : Value()},
                 {"nextitem", at + 1 < size ? items[at + 1] : Value()}};
}

/// One rendering of a template.
class Evaluator {
 public:
  explicit Evaluator(const Mapping& variables) : top_{nullptr, variables} {
    top_.variables.set("namespace", Value(Function([this](const Arguments& arguments) {
                         spend(kStepsPerNamespace);
                         const Value attributes = global_functions().get("dict").function()(arguments);
                         return Value(&namespaces_.emplace_back(attributes.mapping()));
                       })));
  }

  std::string render(const Body& body) { return capture(body, top_); }
  int line() const { return line_; }

 private:
  // Steps are charged for memory too, roughly as the time that it takes to fill.
  static constexpr std::size_t kBytesPerStep = 256;
  static constexpr std::size_t kStepsPerNamespace = 100;

  void spend(std::size_t steps) {
    steps_ += static_cast<std::int64_t>(steps);
    if (steps_ > kMaxSteps) fail("rendering takes more than {} steps", kMaxSteps);
  }

  std::string capture(const Body& body, Scope& scope) {
    std::string outer = std::exchange(out_, {});
    run(body, scope);
    return std::exchange(out_, std::move(outer));
  }

  Jump run(const Body& body, Scope& scope) {
    const Level level(depth_, kMaxRecursion);
    for (const Statement& statement : body) {
      line_ = statement.line;
      const Jump jump = std::visit([&](const auto& form) { return run(form, scope); }, statement.form);
      if (jump != Jump::kNone) return jump;
    }
    return Jump::kNone;
  }

  static Jump run(Jump jump, Scope& /*scope*/) { return jump; }

  Jump run(const Output& output, Scope& scope) {
    const std::string text = evaluate(output.value, scope).text();
    spend(text.size() / kBytesPerStep);
    check_size(out_.size() + text.size());
    out_ += text;
    return Jump::kNone;
  }

  Jump run(const If& choice, Scope& scope) {
    for (const If::Branch& branch : choice.branches) {
      if (evaluate(branch.condition, scope).truthy()) return run(branch.body, scope);
    }
    return Jump::kNone;
  }

  Jump run(const For& loop, Scope& scope) {
    List items = evaluate(loop.items, scope).items();
    spend(items.size());
    if (loop.condition) {
      std::erase_if(items, [&](const Value& each) {
        Scope pass{&scope};
        pass.assign(loop.targets, each);
        return !evaluate(*loop.condition, pass).truthy();
      });
    }
    for (std::size_t at = 0; at < items.size(); ++at) {
      Scope pass{&scope};
      pass.assign(loop.targets, items[at]);
      pass.variables.set("loop", counted(loop_variable(items, at)));
      if (run(loop.body, pass) == Jump::kBreak) break;
    }
    Scope otherwise{&scope};
    return items.empty() ? run(loop.otherwise, otherwise) : Jump::kNone;
  }

  Jump run(const Set& set, Scope& scope) {
    Scope inner{&scope};
    const auto* expression = std::get_if<Expression>(&set.source);
    Value value = expression != nullptr ? evaluate(*expression, scope) : capture(std::get<Body>(set.source), inner);
    if (set.attribute) {
      scope.find(set.targets.front()).attributes().set(*set.attribute, std::move(value));
    } else {
      scope.assign(set.targets, value);
    }
    return Jump::kNone;
  }

  Jump run(const Macro& macro, Scope& scope) {
    scope.variables.set(macro.name,
                        Value(Function([this, &macro](const Arguments& arguments) { return call(macro, arguments); })));
    return Jump::kNone;
  }

  Value call(const Macro& macro, const Arguments& arguments) {
    if (arguments.positional.size() + arguments.named.size() > macro.parameters.size()) {
      fail("'{}' takes at most {} arguments", macro.name, macro.parameters.size());
    }
    Scope scope{&top_};
    for (std::size_t at = 0; at < macro.parameters.size(); ++at) {
      const auto& [name, fallback] = macro.parameters[at];
      const bool given = at < arguments.positional.size() || arguments.named.find(name) != nullptr;
      scope.variables.set(name, given ? arguments.get(at, name) : evaluate(fallback, scope));
    }
    return capture(macro.body, scope);
  }

  /// Charges for a value that has just been made.
  Value counted(Value value) {
    if (value.is(Value::Kind::kString)) spend(value.string().size() / kBytesPerStep);
    if (value.is(Value::Kind::kList) || value.is(Value::Kind::kMapping)) spend(length(value));
    return value;
  }

  Value evaluate(const Expression& expression, const Scope& scope) {
    using enum Expression::Kind;
    const Level level(depth_, kMaxRecursion);
    spend(1);
    const auto operand = [&](std::size_t at) { return evaluate(expression.operands[at], scope); };
    switch (expression.kind) {
      case kLiteral:
        return expression.value;
      case kVariable:
        return scope.find(expression.name);
      case kConditional:
        return operand(operand(1).truthy() ? 0 : 2);
      case kComparison:
        return holds(expression, scope);
      case kAnd:
      case kOr: {
        const Value left = operand(0);
        return left.truthy() == (expression.kind == kOr) ? left : operand(1);
      }
      default:
        break;
    }
    List operands;
    operands.reserve(expression.operands.size());
    for (const Expression& each : expression.operands) operands.push_back(evaluate(each, scope));
    line_ = expression.line;
    return expression.kind == kItem ? item(operands[0], operands[1]) : counted(apply(expression, std::move(operands)));
  }

  bool holds(const Expression& chain, const Scope& scope) {
    Value left = evaluate(chain.operands.front(), scope);
    for (std::size_t at = 0; at < chain.labels.size(); ++at) {
      Value right = evaluate(chain.operands[at + 1], scope);
      if (!compare(chain.labels[at], left, right)) return false;
      left = std::move(right);
    }
    return true;
  }

  /// For the kinds of expression that need all their operands.
  static Value apply(const Expression& expression, List operands) {
    using enum Expression::Kind;
    switch (expression.kind) {
      case kList:
        return operands;
      case kMapping: {
        Mapping entries;
        for (std::size_t at = 0; at < operands.size(); at += 2) entries.set(operands[at].string(), operands[at + 1]);
        return entries;
      }
      case kSlice:
        return slice(operands[0], operands[1], operands[2], operands[3]);
      case kNot:
        return !operands[0].truthy();
      case kArithmetic:
        return arithmetic(expression.name, operands[0], operands[1]);
      default:
        return invoke(expression, operands);
    }
  }

  static Value invoke(const Expression& call, const List& operands) {
    using enum Expression::Kind;
    const Value& subject = operands.front();
    auto named = operands.end() - std::ssize(call.labels);
    Arguments arguments{List(operands.begin() + 1, named)};
    for (const std::string& label : call.labels) arguments.named.set(label, *named++);

    if (call.kind == kFilter) return apply_filter(call.name, subject, arguments);
    if (call.kind == kTest) return apply_test(call.name, subject, arguments);
    if (call.kind == kMethod) {
      if (std::optional<Value> result = call_method(call.name, subject, arguments)) return *result;
      fail("{} has no method called '{}'", subject.kind_name(), call.name);
    }
    if (!subject.is_defined()) fail("there is no function called '{}'", call.operands.front().name);
    return subject.function()(arguments);
  }

  Scope top_;
  std::deque<Mapping> namespaces_;
  std::string out_;
  std::int64_t steps_ = 0;
  int depth_ = 0;
  int line_ = 1;
};

}  // namespace

std::string Template::render(const Mapping& variables) const {
  Evaluator evaluator(variables);
  try {
    return evaluator.render(body_);
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    fail("line {}: {}", evaluator.line(), error.what());
  }
}

}  // namespace varve::jinja
