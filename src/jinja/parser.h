#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "lexer.h"
#include "syntax.h"

namespace baton::jinja {

// Recursive descent over Jinja's grammar. Tokens and bookkeeping are in parser.cpp, and the
// grammar is in parse_statements.cpp, parse_operators.cpp and parse_operands.cpp.
class Parser {
 public:
  // Fills `program`, or throws TemplateError.
  static void parse(std::string_view source, Program& program);

 private:
  using Words = std::initializer_list<std::string_view>;
  using Rule = const Expression* (Parser::*)();

  Parser(std::vector<Token> tokens, Program& program)
      : tokens_(std::move(tokens)), program_(program) {}

  // A word is a name or punctuation.
  const Token& peek(std::size_t ahead = 0) const;
  const Token& next();
  bool at(TokenType type) const { return peek().type == type; }
  bool at(std::string_view word, std::size_t ahead = 0) const;
  bool at_any(Words words) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  const Token& expect(TokenType type);
  [[noreturn]] void throw_expected(std::string_view wanted) const;
  // For the condition of a loop over a list that ends in `closer`, with an optional last comma.
  bool more_items(std::string_view closer, bool is_first);

  // Gives the node the line of the last token read, unless told another.
  const Expression* make(Expression::Node node, std::optional<int> line = std::nullopt);
  Symbol intern(std::string_view name);
  // The name's symbol, if a variable of that name was read after the token at `position`.
  std::optional<Symbol> mentioned_since(std::size_t position, std::string_view name);

  // Stops after the `{%` of a tag that starts with one of `enders`, or else at the template's end.
  Body parse_body(Words enders);
  // The rest of the opening tag, and the body.
  Body parse_block(Words enders);
  Body parse_block_and_end(std::string_view ender);
  Statement::Node parse_statement();
  Statement::Node parse_tag();
  If parse_if();
  For parse_for();
  Set parse_set();
  With parse_with();
  Set parse_macro();
  Print parse_call_block();
  const Expression* parse_filtered_block(bool has_filters, std::string_view ender);
  const Expression* parse_macro_body(MacroLiteral macro, std::string_view ender);
  std::vector<MacroLiteral::Parameter> parse_parameters();
  const Expression* parse_target();

  // From the loosest binding to the tightest.
  const Expression* parse_tuple(Rule parse_item);
  const Expression* parse_expression();
  const Expression* parse_or();
  const Expression* parse_and();
  const Expression* parse_not();
  const Expression* parse_comparison();
  Relation accept_relation();
  const Expression* parse_arithmetic(int min_precedence);
  const Expression* parse_filtered();
  const Expression* parse_signed();

  const Expression* parse_primary();
  const Expression* parse_name();
  const Expression* parse_number();
  const Expression* parse_list();
  const Expression* parse_dict();
  const Expression* parse_postfix(const Expression* object);
  const Expression* parse_subscript(const Expression* object);
  const Expression* parse_call(const Expression* callee);
  const Expression* parse_filter(const Expression* subject);
  const Expression* parse_test(const Expression* subject);
  const Expression* make_filter(std::string_view what, const Token& name, Filter filter);
  std::vector<CallArgument> parse_arguments();

  std::vector<Token> tokens_;
  std::size_t position_ = 0;
  Program& program_;
  std::vector<std::size_t> last_mention_;    // a position for each symbol
  std::vector<const Expression*> unknowns_;  // those that no condition guards
  bool in_loop_ = false;
};

}  // namespace baton::jinja
