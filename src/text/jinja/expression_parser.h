#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace varve::jinja {

/// A place in a template's tokens, from which expressions are read by recursive descent with Jinja's precedence.
/// Its errors carry no line number: ask line().
class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  int line() const { return peek().line; }
  const Token& peek(std::size_t ahead = 0) const;
  const Token& next();

  // A `word` is a keyword or a symbol.
  bool at(std::string_view word, std::size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  std::string name();
  [[noreturn]] void unexpected(std::string_view wanted) const;

  Expression expression();
  /// An expression that stops at `if`, as the items of a loop do.
  Expression disjunction();
  /// An expression, or several with commas between them.
  Expression tuple();
  Expression literal(Value value) const;

 private:
  Expression node(Expression::Kind kind, std::string name = {}) const;
  Expression node(Expression::Kind kind, std::string name, Expression first) const;
  Expression node(Expression::Kind kind, std::string name, Expression first, Expression second) const;

  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression arithmetic(std::size_t precedence);
  Expression unary();
  Expression filtered(Expression subject);
  Expression test(Expression subject);
  Expression postfix(Expression subject);
  Expression subscript(Expression subject);
  Expression with_arguments(Expression call);
  Expression primary();
  Expression number();
  Expression bracketed(Expression::Kind kind, std::string_view close);

  std::vector<Token> tokens_;
  std::size_t position_ = 0;
  int depth_ = 0;
};

}  // namespace varve::jinja
