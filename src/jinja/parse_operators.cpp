#include <array>

#include "budget.h"
#include "parser.h"

namespace baton::jinja {
namespace {

struct ArithmeticOperator {
  std::string_view word;
  int precedence;
  BinaryOperator apply;
};

// All of them group from the left, even `**`, which in Python does not.
constexpr std::array<ArithmeticOperator, 8> kArithmetic{{
    {"+", 1, add},
    {"-", 1, subtract},
    {"~", 2, concatenate},
    {"*", 3, multiply},
    {"/", 3, divide},
    {"//", 3, floor_divide},
    {"%", 3, modulo},
    {"**", 4, power},
}};

constexpr std::array<std::pair<std::string_view, Relation>, 7> kRelations{{
    {"==", equal},
    {"!=", not_equal},
    {"<", less},
    {"<=", less_or_equal},
    {">", greater},
    {">=", greater_or_equal},
    {"in", is_in},
}};

}  // namespace

// One item, or a tuple of several without brackets.
const Expression* Parser::parse_tuple(Rule parse_item) {
  const Expression* first = (this->*parse_item)();
  if (!at(",")) return first;
  SequenceLiteral tuple{Kind::tuple, {first}};
  while (accept(",")) {
    if (at(TokenType::print_end) || at(TokenType::block_end) || at_any({")", "in"})) break;
    tuple.items.push_back((this->*parse_item)());
  }
  return make(std::move(tuple));
}

const Expression* Parser::parse_expression() {
  const DepthGuard guard;
  const std::size_t unguarded = unknowns_.size();
  const Expression* result = parse_or();
  while (accept("if")) {
    const Expression* condition = parse_or();
    const Expression* otherwise = accept("else") ? parse_expression() : make(Literal{});
    result = make(Conditional{condition, result, otherwise});
    unknowns_.resize(unguarded);
  }
  return result;
}

const Expression* Parser::parse_or() {
  const Expression* left = parse_and();
  while (accept("or")) left = make(ShortCircuit{true, left, parse_and()});
  return left;
}

const Expression* Parser::parse_and() {
  const Expression* left = parse_not();
  while (accept("and")) left = make(ShortCircuit{false, left, parse_not()});
  return left;
}

const Expression* Parser::parse_not() {
  if (!accept("not")) return parse_comparison();
  const DepthGuard guard;
  return make(Unary{logical_not, parse_not()});
}

const Expression* Parser::parse_comparison() {
  Comparison comparison{parse_arithmetic(0)};
  while (const Relation relation = accept_relation()) {
    comparison.rest.emplace_back(relation, parse_arithmetic(0));
  }
  return comparison.rest.empty() ? comparison.first : make(std::move(comparison));
}

Relation Parser::accept_relation() {
  for (const auto& [word, relation] : kRelations) {
    if (accept(word)) return relation;
  }
  if (!accept("not")) return nullptr;
  expect("in");
  return is_not_in;
}

const Expression* Parser::parse_arithmetic(int min_precedence) {
  const auto next_operator = [&]() -> const ArithmeticOperator* {
    for (const ArithmeticOperator& candidate : kArithmetic) {
      if (candidate.precedence >= min_precedence && at(candidate.word)) return &candidate;
    }
    return nullptr;
  };
  const Expression* left = parse_filtered();
  while (const ArithmeticOperator* found = next_operator()) {
    const int line = next().line;
    left = make(Binary{found->apply, left, parse_arithmetic(found->precedence + 1)}, line);
  }
  return left;
}

const Expression* Parser::parse_filtered() {
  const Expression* subject = parse_signed();
  while (at_any({"|", "is", "("})) {
    if (at("(")) {
      subject = parse_call(subject);
    } else {
      subject = next().text == "|" ? parse_filter(subject) : parse_test(subject);
    }
  }
  return subject;
}

const Expression* Parser::parse_signed() {
  if (!at_any({"-", "+"})) return parse_postfix(parse_primary());
  const DepthGuard guard;
  const UnaryOperator sign = next().text == "-" ? negate : unary_plus;
  return make(Unary{sign, parse_signed()});
}

}  // namespace baton::jinja
