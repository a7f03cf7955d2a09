#include "text/jinja/parser.h"

#include <algorithm>
#include <initializer_list>

#include "base/error.h"
#include "text/jinja/expression_parser.h"
#include "text/jinja/limits.h"

namespace varve::jinja {
namespace {

class StatementParser {
 public:
  explicit StatementParser(ExpressionParser& in) : in_(in) {}

  /// Reads up to a tag that starts with one of `ends`, and leaves that word next. With none, reads to the end.
  Body body(std::initializer_list<std::string_view> ends) {
    const Level level(depth_, kMaxNesting);
    Body statements;
    while (in_.peek().kind != Token::Kind::kEnd) {
      const Token& token = in_.next();
      if (token.kind == Token::Kind::kText) {
        statements.push_back({token.line, Output{in_.literal(token.text)}});
      } else if (token.kind == Token::Kind::kOpenOutput) {
        statements.push_back({token.line, Output{in_.tuple()}});
        in_.expect("}}");
      } else if (std::ranges::any_of(ends, [&](std::string_view end) { return in_.at(end); })) {
        return statements;
      } else {
        statements.push_back({token.line, statement()});
        in_.expect("%}");
      }
    }
    if (ends.size() > 0) in_.unexpected(message("'{}'", *std::rbegin(ends)));
    return statements;
  }

 private:
  decltype(Statement::form) statement() {
    const std::string keyword = in_.name();
    if (keyword == "if") return conditional();
    if (keyword == "for") return loop();
    if (keyword == "set") return assignment();
    if (keyword == "macro") return macro();
    if (keyword == "break" && loops_ > 0) return Jump::kBreak;
    if (keyword == "continue" && loops_ > 0) return Jump::kContinue;
    // transformers marks the assistant's text with this for training.
    if (keyword == "generation") return If{{{in_.literal(true), block("endgeneration")}}};
    fail("unexpected '{}'", keyword);
  }

  /// Closes the current tag, and reads on to the word `end` of a later one.
  Body block(std::string_view end) {
    in_.expect("%}");
    Body statements = body({end});
    in_.expect(end);
    return statements;
  }

  If conditional() {
    If choice;
    do {
      Expression condition = in_.tuple();
      in_.expect("%}");
      choice.branches.push_back({std::move(condition), body({"elif", "else", "endif"})});
    } while (in_.accept("elif"));
    if (!in_.accept("endif")) {
      in_.expect("else");
      choice.branches.push_back({in_.literal(true), block("endif")});
    }
    return choice;
  }

  std::vector<std::string> targets() {
    const bool bracketed = in_.accept("(");
    std::vector<std::string> names = {in_.name()};
    while (in_.accept(",")) names.push_back(in_.name());
    if (bracketed) in_.expect(")");
    return names;
  }

  For loop() {
    For loop{.targets = targets()};
    in_.expect("in");
    loop.items = in_.disjunction();
    if (in_.accept("if")) loop.condition = in_.expression();
    in_.expect("%}");
    ++loops_;
    loop.body = body({"else", "endfor"});
    --loops_;
    if (!in_.accept("endfor")) {
      in_.expect("else");
      loop.otherwise = block("endfor");
    }
    return loop;
  }

  Set assignment() {
    Set set{.targets = targets()};
    if (set.targets.size() == 1 && in_.accept(".")) set.attribute = in_.name();
    if (in_.accept("=")) {
      set.source = in_.tuple();
    } else {
      set.source = block("endset");
    }
    return set;
  }

  Macro macro() {
    if (loops_ > 0 || in_macro_) fail("a macro inside a loop or another macro is not supported");
    Macro macro{.name = in_.name()};
    in_.expect("(");
    while (!in_.accept(")")) {
      macro.parameters.push_back({in_.name(), in_.accept("=") ? in_.expression() : in_.literal({})});
      if (!in_.at(")")) in_.expect(",");
    }
    in_macro_ = true;
    macro.body = block("endmacro");
    in_macro_ = false;
    return macro;
  }

  ExpressionParser& in_;
  int depth_ = 0;
  int loops_ = 0;
  bool in_macro_ = false;
};

}  // namespace

Body parse(std::string_view source) {
  ExpressionParser in(lex(source));
  try {
    return StatementParser(in).body({});
  } catch (const Error& error) {
    fail("line {}: {}", in.line(), error.what());
  }
}

}  // namespace varve::jinja
