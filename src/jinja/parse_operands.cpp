#include "baton/base/text.h"

#include "literals.h"
#include "parser.h"

namespace baton::jinja {

const Expression* Parser::parse_primary() {
  if (at(TokenType::name)) return parse_name();
  if (at(TokenType::number)) return parse_number();
  if (at(TokenType::string)) {
    std::string text;
    while (at(TokenType::string)) text += next().text;
    return make(Literal{Value::string(text)});
  }
  if (accept("[")) return parse_list();
  if (accept("{")) return parse_dict();
  if (!accept("(")) throw_expected("an expression");
  const Expression* inner =
      at(")") ? make(SequenceLiteral{Kind::tuple}) : parse_tuple(&Parser::parse_expression);
  expect(")");
  return inner;
}

const Expression* Parser::parse_name() {
  if (accept("true") || accept("True")) return make(Literal{Value::boolean(true)});
  if (accept("false") || accept("False")) return make(Literal{Value::boolean(false)});
  if (accept("none") || accept("None")) return make(Literal{Value::none()});
  const Symbol symbol = intern(next().text);
  last_mention_[symbol] = position_;
  return make(Variable{symbol});
}

const Expression* Parser::parse_number() {
  const std::string& text = next().text;
  if (const auto integer = parse_integer(text, 0)) return make(Literal{Value::integer(*integer)});
  const auto real =
      text.find_first_of(".eE") != std::string::npos ? parse_real(text) : std::nullopt;
  if (!real) throw_invalid("the number {} is malformed or too large", excerpt(text));
  return make(Literal{Value::real(*real)});
}

const Expression* Parser::parse_list() {
  SequenceLiteral list;
  while (more_items("]", list.items.empty())) list.items.push_back(parse_expression());
  return make(std::move(list));
}

const Expression* Parser::parse_dict() {
  DictLiteral dict;
  while (more_items("}", dict.entries.empty())) {
    const Expression* key = parse_expression();
    expect(":");
    dict.entries.emplace_back(key, parse_expression());
  }
  return make(std::move(dict));
}

const Expression* Parser::parse_postfix(const Expression* object) {
  while (at_any({"(", "[", "."})) {
    if (at("(")) {
      object = parse_call(object);
    } else if (next().text == "[") {
      object = parse_subscript(object);
      expect("]");
    } else if (at(TokenType::number)) {
      object = make(Subscript{object, parse_number()});
    } else {
      const Value name = Value::string(expect(TokenType::name).text);
      object = make(Attribute{object, name, is_dict_method(name.text())});
    }
  }
  return object;
}

const Expression* Parser::parse_subscript(const Expression* object) {
  const auto parse_bound = [&] {
    return at_any({":", "]"}) ? make(Literal{Value::none()})
                              : parse_tuple(&Parser::parse_expression);
  };
  const Expression* start = parse_bound();
  if (!accept(":")) return make(Subscript{object, start});
  const Expression* stop = parse_bound();
  accept(":");
  return make(Slice{object, start, stop, parse_bound()});
}

const Expression* Parser::parse_call(const Expression* callee) {
  const int line = peek().line;
  return make(Call{callee, parse_arguments()}, line);
}

const Expression* Parser::parse_filter(const Expression* subject) {
  const Token& name = expect(TokenType::name);
  Filter filter{subject, find_filter(name.text)};
  if (at("(")) filter.arguments = parse_arguments();
  return make_filter("filter", name, std::move(filter));
}

const Expression* Parser::parse_test(const Expression* subject) {
  const bool is_negated = accept("not");
  const Token& name = expect(TokenType::name);
  Filter test{subject, find_test(name.text)};
  // One argument needs no brackets: `n is divisibleby 3`.
  const bool at_operand = at(TokenType::string) || at(TokenType::number) || at_any({"[", "{"}) ||
                          (at(TokenType::name) && !at_any({"else", "or", "and"}));
  if (at("(")) {
    test.arguments = parse_arguments();
  } else if (at_operand) {
    test.arguments.push_back({.value = parse_postfix(parse_primary())});
  }
  const Expression* result = make_filter("test", name, std::move(test));
  return is_negated ? make(Unary{logical_not, result}) : result;
}

const Expression* Parser::make_filter(std::string_view what, const Token& name, Filter filter) {
  if (filter.builtin != nullptr) return make(std::move(filter), name.line);
  return unknowns_.emplace_back(make(Unknown{unknown_name_message(what, name.text)}, name.line));
}

std::vector<CallArgument> Parser::parse_arguments() {
  using Form = CallArgument::Form;
  std::vector<CallArgument> arguments;
  expect("(");
  while (more_items(")", arguments.empty())) {
    CallArgument argument;
    if (accept("*")) {
      argument.form = Form::unpacked_list;
    } else if (accept("**")) {
      argument.form = Form::unpacked_dict;
    } else if (at(TokenType::name) && at("=", 1)) {
      argument = {Form::keyword, Value::string(next().text)};
      next();
    } else if (!arguments.empty() && arguments.back().form != Form::positional) {
      throw_expected("a keyword argument");
    }
    argument.value = parse_expression();
    arguments.push_back(std::move(argument));
  }
  return arguments;
}

}  // namespace baton::jinja
