#include "text/jinja/expression_parser.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "text/jinja/limits.h"

namespace varve::jinja {
namespace {

using enum Expression::Kind;
using TokenKind = Token::Kind;

constexpr std::array<std::string_view, 7> kComparisons = {"==", "!=", "<", "<=", ">", ">=", "in"};

/// From the loosest binding to the tightest.
constexpr std::array<std::array<std::string_view, 4>, 4> kArithmeticSymbols = {
    {{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}};

/// A chain such as `a + b + c` makes a deep tree without any recursion in the parser, so depth is counted here too.
void add(Expression& parent, Expression operand) {
  parent.depth = std::max(parent.depth, operand.depth + 1);
  if (parent.depth > kMaxNesting) fail("nested more than {} deep", kMaxNesting);
  parent.operands.push_back(std::move(operand));
}

}  // namespace

const Token& ExpressionParser::peek(std::size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token& ExpressionParser::next() {
  const Token& token = peek();
  ++position_;
  return token;
}

bool ExpressionParser::at(std::string_view word, std::size_t ahead) const {
  const Token& token = peek(ahead);
  return token.kind != TokenKind::kText && token.kind != TokenKind::kString && !word.empty() && token.text == word;
}

bool ExpressionParser::accept(std::string_view word) {
  if (!at(word)) return false;
  next();
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) unexpected(message("'{}'", word));
}

std::string ExpressionParser::name() {
  if (peek().kind != TokenKind::kName) unexpected("a name");
  return next().text;
}

void ExpressionParser::unexpected(std::string_view wanted) const {
  if (peek().kind == TokenKind::kEnd) fail("expected {} before the end", wanted);
  fail("expected {}, found '{}'", wanted, peek().text);
}

Expression ExpressionParser::node(Expression::Kind kind, std::string name) const {
  return {.kind = kind, .line = line(), .name = std::move(name)};
}

Expression ExpressionParser::node(Expression::Kind kind, std::string name, Expression first) const {
  Expression parent = node(kind, std::move(name));
  add(parent, std::move(first));
  return parent;
}

Expression ExpressionParser::node(Expression::Kind kind, std::string name, Expression first, Expression second) const {
  Expression parent = node(kind, std::move(name), std::move(first));
  add(parent, std::move(second));
  return parent;
}

Expression ExpressionParser::literal(Value value) const { return {.line = line(), .value = std::move(value)}; }

Expression ExpressionParser::tuple() {
  Expression first = expression();
  if (!at(",")) return first;
  Expression items = node(kList, "", std::move(first));
  while (accept(",") && !at(")") && peek().kind != TokenKind::kClose) add(items, expression());
  return items;
}

Expression ExpressionParser::expression() {
  const Level level(depth_, kMaxNesting);
  Expression value = disjunction();
  while (accept("if")) {
    value = node(kConditional, "", std::move(value), disjunction());
    add(value, accept("else") ? expression() : literal({}));
  }
  return value;
}

Expression ExpressionParser::disjunction() {
  Expression value = conjunction();
  while (accept("or")) value = node(kOr, "", std::move(value), conjunction());
  return value;
}

Expression ExpressionParser::conjunction() {
  Expression value = negation();
  while (accept("and")) value = node(kAnd, "", std::move(value), negation());
  return value;
}

Expression ExpressionParser::negation() {
  const Level level(depth_, kMaxNesting);
  return accept("not") ? node(kNot, "", negation()) : comparison();
}

Expression ExpressionParser::comparison() {
  Expression chain = node(kComparison, "", arithmetic(0));
  while (true) {
    if (at("not") && at("in", 1)) {
      position_ += 2;
      chain.labels.emplace_back("not in");
    } else if (std::ranges::any_of(kComparisons, [&](std::string_view word) { return at(word); })) {
      chain.labels.push_back(next().text);
    } else {
      return chain.labels.empty() ? std::move(chain.operands.front()) : std::move(chain);
    }
    add(chain, arithmetic(0));
  }
}

Expression ExpressionParser::arithmetic(std::size_t precedence) {
  if (precedence == kArithmeticSymbols.size()) return filtered(unary());
  Expression value = arithmetic(precedence + 1);
  while (std::ranges::any_of(kArithmeticSymbols[precedence], [&](std::string_view word) { return at(word); })) {
    const std::string& symbol = next().text;
    value = node(kArithmetic, symbol, std::move(value), arithmetic(precedence + 1));
  }
  return value;
}

Expression ExpressionParser::unary() {
  if (!at("-") && !at("+")) return postfix(primary());
  const Level level(depth_, kMaxNesting);
  const std::string& sign = next().text;
  return node(kArithmetic, sign, literal(0), unary());
}

Expression ExpressionParser::filtered(Expression subject) {
  while (true) {
    if (accept("|")) {
      subject = with_arguments(node(kFilter, name(), std::move(subject)));
    } else if (accept("is")) {
      subject = accept("not") ? node(kNot, "", test(std::move(subject))) : test(std::move(subject));
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::test(Expression subject) {
  Expression call = node(kTest, name(), std::move(subject));
  if (at("(")) return with_arguments(std::move(call));

  // One argument may follow without brackets, as in `x is equalto 3`.
  const TokenKind kind = peek().kind;
  const bool keyword = at("and") || at("or") || at("if") || at("else");
  if (at("[") || at("{") || (kind != TokenKind::kSymbol && kind != TokenKind::kClose && !keyword)) {
    add(call, postfix(primary()));
  }
  return call;
}

Expression ExpressionParser::postfix(Expression subject) {
  while (true) {
    if (at(".") && at("(", 2)) {
      next();
      subject = with_arguments(node(kMethod, name(), std::move(subject)));
    } else if (accept(".")) {
      subject = node(kItem, "", std::move(subject), peek().kind == TokenKind::kInteger ? number() : literal(name()));
    } else if (accept("[")) {
      subject = subscript(std::move(subject));
    } else if (at("(")) {
      subject = with_arguments(node(kCall, "", std::move(subject)));
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::subscript(Expression subject) {
  const auto bound = [&] { return at(":") || at("]") ? literal(nullptr) : expression(); };
  Expression value = node(kItem, "", std::move(subject), bound());
  if (accept(":")) {
    value.kind = kSlice;
    add(value, bound());
    add(value, accept(":") ? bound() : literal(nullptr));
  }
  expect("]");
  return value;
}

Expression ExpressionParser::with_arguments(Expression call) {
  if (!accept("(")) return call;
  while (!accept(")")) {
    if (at("=", 1) || !call.labels.empty()) {
      call.labels.push_back(name());
      expect("=");
    }
    add(call, expression());
    if (!at(")")) expect(",");
  }
  return call;
}

Expression ExpressionParser::primary() {
  if (accept("true") || accept("True")) return literal(true);
  if (accept("false") || accept("False")) return literal(false);
  if (accept("none") || accept("None")) return literal(nullptr);
  if (accept("[")) return bracketed(kList, "]");
  if (accept("{")) return bracketed(kMapping, "}");
  if (accept("(")) {
    Expression inner = at(")") ? node(kList) : tuple();
    expect(")");
    return inner;
  }
  switch (peek().kind) {
    case TokenKind::kName:
      return node(kVariable, name());
    case TokenKind::kInteger:
    case TokenKind::kFloat:
      return number();
    case TokenKind::kString: {
      std::string text;
      while (peek().kind == TokenKind::kString) text += next().text;
      return literal(std::move(text));
    }
    default:
      unexpected("an expression");
  }
}

Expression ExpressionParser::number() {
  const Token& token = next();
  const auto read = [&](auto value) {
    if (std::from_chars(token.text.data(), token.text.data() + token.text.size(), value).ec != std::errc()) {
      fail("the number {} is out of range", token.text);
    }
    return literal(value);
  };
  return token.kind == TokenKind::kInteger ? read(std::int64_t{}) : read(double{});
}

Expression ExpressionParser::bracketed(Expression::Kind kind, std::string_view close) {
  Expression items = node(kind);
  while (!accept(close)) {
    add(items, expression());
    if (kind == kMapping) {
      expect(":");
      add(items, expression());
    }
    if (!at(close)) expect(",");
  }
  return items;
}

}  // namespace varve::jinja
