#include "baton/base/text.h"

#include "budget.h"
#include "parser.h"

namespace baton::jinja {

Body Parser::parse_body(Words enders) {
  const DepthGuard guard;
  Body body;
  while (!at(TokenType::end)) {
    for (const std::string_view ender : enders) {
      if (!at(TokenType::block_begin) || !at(ender, 1)) continue;
      next();
      return body;
    }
    const int line = peek().line;
    body.push_back(&program_.statements.emplace_back(parse_statement(), line));
  }
  if (enders.size() > 0) throw_expected(fmt::format("'{}'", *std::rbegin(enders)));
  return body;
}

Body Parser::parse_block(Words enders) {
  accept(":");  // Jinja forgives this habit from Python
  expect(TokenType::block_end);
  return parse_body(enders);
}

Body Parser::parse_block_and_end(std::string_view ender) {
  Body body = parse_block({ender});
  expect(ender);
  return body;
}

Statement::Node Parser::parse_statement() {
  const Token& token = next();
  if (token.type == TokenType::text) return Print{make(Literal{Value::string(token.text)})};
  if (token.type == TokenType::print_begin) {
    const Print print{parse_tuple(&Parser::parse_expression)};
    expect(TokenType::print_end);
    return print;
  }
  Statement::Node node = parse_tag();
  expect(TokenType::block_end);
  return node;
}

Statement::Node Parser::parse_tag() {
  if (accept("if")) return parse_if();
  if (accept("for")) return parse_for();
  if (accept("set")) return parse_set();
  if (accept("with")) return parse_with();
  if (accept("macro")) return parse_macro();
  if (accept("call")) return parse_call_block();
  if (accept("filter")) return Print{parse_filtered_block(true, "endfilter")};
  if (accept("print")) return Print{parse_expression()};
  if (accept("generation")) return With{.body = parse_block_and_end("endgeneration")};
  if (at_any({"break", "continue"})) {
    if (!in_loop_) throw_invalid("'{}' is outside a loop", peek().text);
    return next().text == "break" ? Jump::break_loop : Jump::continue_loop;
  }
  if (at_any({"include", "import", "from", "extends", "block", "autoescape"})) {
    throw_invalid("'{}' is not supported in a chat template", peek().text);
  }
  throw_invalid("unexpected tag '{}'", excerpt(expect(TokenType::name).text));
}

If Parser::parse_if() {
  const std::size_t unguarded = unknowns_.size();
  If node;
  do {
    const Expression* condition = parse_tuple(&Parser::parse_or);
    node.branches.emplace_back(condition, parse_block({"elif", "else", "endif"}));
  } while (accept("elif"));
  if (accept("else")) node.otherwise = parse_block({"endif"});
  expect("endif");
  unknowns_.resize(unguarded);
  return node;
}

For Parser::parse_for() {
  For node{.target = parse_tuple(&Parser::parse_target)};
  expect("in");
  node.iterable = parse_tuple(&Parser::parse_or);
  if (accept("if")) node.condition = parse_expression();
  node.is_recursive = accept("recursive");

  const std::size_t start = position_;
  const bool was_in_loop = std::exchange(in_loop_, true);
  node.body = parse_block({"else", "endfor"});
  in_loop_ = was_in_loop;
  node.loop = mentioned_since(start, "loop");

  if (accept("else")) node.otherwise = parse_block({"endfor"});
  expect("endfor");
  return node;
}

Set Parser::parse_set() {
  const Expression* target = parse_tuple(&Parser::parse_target);
  if (accept("=")) return {target, parse_tuple(&Parser::parse_expression)};
  return {target, parse_filtered_block(accept("|"), "endset")};
}

With Parser::parse_with() {
  With node;
  while (!at(TokenType::block_end)) {
    if (!node.assignments.empty()) expect(",");
    const Expression* target = parse_tuple(&Parser::parse_target);
    expect("=");
    node.assignments.push_back({target, parse_expression()});
  }
  node.body = parse_block_and_end("endwith");
  return node;
}

Set Parser::parse_macro() {
  const std::string& name = expect(TokenType::name).text;
  const Expression* target = make(Variable{intern(name)});
  return {target, parse_macro_body({.name = name, .parameters = parse_parameters()}, "endmacro")};
}

// The block becomes a macro, which the call gets as its argument `caller`.
Print Parser::parse_call_block() {
  MacroLiteral caller{.name = "caller"};
  if (at("(")) caller.parameters = parse_parameters();
  const Expression* expression = parse_expression();
  if (expression->as<Call>() == nullptr) throw_invalid("a call block needs a call");
  Call call = *expression->as<Call>();
  call.arguments.push_back({CallArgument::Form::keyword, Value::string("caller"),
                            parse_macro_body(std::move(caller), "endcall")});
  return {make(std::move(call), expression->line)};
}

const Expression* Parser::parse_filtered_block(bool has_filters, std::string_view ender) {
  // The filters come before the body that they apply to, so its node is filled in afterwards.
  Expression& capture = program_.expressions.emplace_back(Capture{}, peek().line);
  const Expression* value = &capture;
  for (; has_filters; has_filters = accept("|")) value = parse_filter(value);
  capture.node = Capture{parse_block_and_end(ender)};
  return value;
}

const Expression* Parser::parse_macro_body(MacroLiteral macro, std::string_view ender) {
  const std::size_t start = position_;
  const bool was_in_loop = std::exchange(in_loop_, false);
  macro.statements_begin = program_.statements.size();
  macro.body = parse_block_and_end(ender);
  macro.statements_end = program_.statements.size();
  in_loop_ = was_in_loop;

  const auto implicit_parameter = [&](std::string_view name) -> std::optional<Symbol> {
    const std::optional<Symbol> symbol = mentioned_since(start, name);
    for (const MacroLiteral::Parameter& declared : macro.parameters) {
      if (declared.symbol == symbol) return std::nullopt;
    }
    return symbol;
  };
  macro.varargs = implicit_parameter("varargs");
  macro.kwargs = implicit_parameter("kwargs");
  macro.caller = implicit_parameter("caller");
  return make(std::move(macro));
}

std::vector<MacroLiteral::Parameter> Parser::parse_parameters() {
  std::vector<MacroLiteral::Parameter> parameters;
  expect("(");
  while (more_items(")", parameters.empty())) {
    MacroLiteral::Parameter parameter{intern(expect(TokenType::name).text)};
    if (!parameters.empty() && parameters.back().fallback != nullptr && !at("=")) {
      throw_expected("a default value");
    }
    if (accept("=")) parameter.fallback = parse_expression();
    parameters.push_back(parameter);
  }
  return parameters;
}

const Expression* Parser::parse_target() {
  const DepthGuard guard;
  if (accept("(")) {
    const Expression* targets = parse_tuple(&Parser::parse_target);
    expect(")");
    return targets;
  }
  if (!at(TokenType::name)) throw_expected("a name");
  const Expression* variable = parse_name();
  if (variable->as<Variable>() == nullptr) throw_invalid("cannot assign to a constant");
  if (!accept(".")) return variable;
  return make(Attribute{variable, Value::string(expect(TokenType::name).text)});
}

}  // namespace baton::jinja
