#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "text/jinja/value.h"

namespace varve::jinja {

struct Expression {
  enum class Kind {
    kLiteral,      // value
    kVariable,     // name
    kList,         // [operands]
    kMapping,      // {0: 1, 2: 3, ...}
    kItem,         // 0[1], or 0.name with the name as a literal
    kSlice,        // 0[1:2:3]
    kCall,         // 0(operands after it); `labels` are the names of the last of these
    kMethod,       // 0.name(...), likewise
    kFilter,       // 0 | name(...), likewise
    kTest,         // 0 is name(...), likewise
    kNot,          // not 0
    kArithmetic,   // 0 name 1
    kComparison,   // 0 labels[0] 1 labels[1] 2 ...
    kAnd,          // 0 and 1
    kOr,           // 0 or 1
    kConditional,  // 0 if 1 else 2
  };

  Kind kind = Kind::kLiteral;
  int line = 0;
  int depth = 1;
  std::string name;
  Value value;
  std::vector<Expression> operands;
  std::vector<std::string> labels;
};

struct Statement;
using Body = std::vector<Statement>;

struct Output {
  Expression value;
};

struct If {
  struct Branch {
    Expression condition;
    Body body;
  };
  std::vector<Branch> branches;
};

struct For {
  std::vector<std::string> targets;
  Expression items;
  std::optional<Expression> condition;
  Body body;
  Body otherwise;
};

struct Set {
  std::vector<std::string> targets;
  std::optional<std::string> attribute;  ///< Of the namespace that is the one target.
  std::variant<Expression, Body> source;
};

struct Macro {
  struct Parameter {
    std::string name;
    Expression fallback;
  };
  std::string name;
  std::vector<Parameter> parameters;
  Body body;
};

enum class Jump { kNone, kBreak, kContinue };

struct Statement {
  int line;
  std::variant<Output, If, For, Set, Macro, Jump> form;
};

}  // namespace varve::jinja
