#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "baton/jinja/value.h"

#include "builtins.h"
#include "operators.h"

// The syntax tree. Nodes point to each other and the Program owns them all, so that destroying a
// deep tree does not recurse.
namespace baton::jinja {

struct Expression;
struct Statement;

// A variable's name, as an index into Program::names.
using Symbol = std::uint32_t;
using Body = std::vector<const Statement*>;

struct Literal {
  Value value;
};

struct Variable {
  Symbol symbol = 0;
};

struct SequenceLiteral {
  Kind kind = Kind::list;  // or tuple
  std::vector<const Expression*> items;
};

struct DictLiteral {
  std::vector<std::pair<const Expression*, const Expression*>> entries;
};

struct Attribute {
  const Expression* object = nullptr;
  Value name;
  bool is_dict_method = false;  // which then hides a dict's entry of that name
};

struct Subscript {
  const Expression* object = nullptr;
  const Expression* key = nullptr;
};

// A part that was left out is the literal None.
struct Slice {
  const Expression* object = nullptr;
  const Expression* start = nullptr;
  const Expression* stop = nullptr;
  const Expression* step = nullptr;
};

struct Unary {
  UnaryOperator apply = nullptr;
  const Expression* operand = nullptr;
};

struct Binary {
  BinaryOperator apply = nullptr;
  const Expression* left = nullptr;
  const Expression* right = nullptr;
};

// `and` and `or`: the result is the left side if its truth is `stops_at`, or else the right side.
struct ShortCircuit {
  bool stops_at = false;
  const Expression* left = nullptr;
  const Expression* right = nullptr;
};

// a < b <= c
struct Comparison {
  const Expression* first = nullptr;
  std::vector<std::pair<Relation, const Expression*>> rest;
};

struct Conditional {
  const Expression* condition = nullptr;
  const Expression* if_true = nullptr;
  const Expression* if_false = nullptr;
};

struct CallArgument {
  enum class Form { positional, keyword, unpacked_list, unpacked_dict };

  Form form = Form::positional;
  Value name;  // of a keyword
  const Expression* value = nullptr;
};

struct Call {
  const Expression* callee = nullptr;
  std::vector<CallArgument> arguments;
};

// A filter or a test.
struct Filter {
  const Expression* subject = nullptr;
  const Builtin* builtin = nullptr;
  std::vector<CallArgument> arguments;
};

// Stands for a filter or a test that does not exist, which under an `if` fails only when reached.
struct Unknown {
  std::string message;
};

// The output of a body, as a string. Block `set` and `filter` are made of this.
struct Capture {
  Body body;
};

// A macro, or the body of a `call` block.
struct MacroLiteral {
  struct Parameter {
    Symbol symbol = 0;
    const Expression* fallback = nullptr;
  };

  std::string name;
  std::vector<Parameter> parameters;
  // Set if the body mentions the name: only then does the macro accept such arguments.
  std::optional<Symbol> varargs;
  std::optional<Symbol> kwargs;
  std::optional<Symbol> caller;
  Body body;
  // The statements of the body at every depth are these of Program::statements.
  std::size_t statements_begin = 0;
  std::size_t statements_end = 0;
};

struct Expression {
  using Node = std::variant<Literal, Variable, SequenceLiteral, DictLiteral, Attribute, Subscript,
                            Slice, Unary, Binary, ShortCircuit, Comparison, Conditional, Call,
                            Filter, Unknown, Capture, MacroLiteral>;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&node);
  }

  Node node;
  int line = 0;
};

// Plain text, {{ }}, and the `call` and `filter` blocks.
struct Print {
  const Expression* value = nullptr;
};

// Also defines macros. A target is a Variable, a namespace's Attribute, or a tuple of targets.
struct Set {
  const Expression* target = nullptr;
  const Expression* value = nullptr;
};

struct If {
  std::vector<std::pair<const Expression*, Body>> branches;
  Body otherwise;
};

struct For {
  const Expression* target = nullptr;
  const Expression* iterable = nullptr;
  const Expression* condition = nullptr;  // optional
  bool is_recursive = false;
  std::optional<Symbol> loop;  // set if the body mentions `loop`
  Body body;
  Body otherwise;
};

// Also `generation`, which is a scope and nothing more.
struct With {
  std::vector<Set> assignments;
  Body body;
};

enum class Jump { none, break_loop, continue_loop };

struct Statement {
  using Node = std::variant<Print, Set, If, For, With, Jump>;

  Node node;
  int line = 0;
};

struct Program {
  Body body;
  std::deque<Expression> expressions;
  std::deque<Statement> statements;
  std::vector<Value> names;
  std::map<std::string, Symbol, std::less<>> symbols;
};

}  // namespace baton::jinja
