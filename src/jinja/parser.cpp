#include "parser.h"

#include <algorithm>
#include <array>

#include "baton/base/text.h"

#include "budget.h"
#include "template_error.h"

namespace baton::jinja {
namespace {

// Lower than the limit for rendering, since a level of parsing takes more stack.
constexpr int kMaxParseDepth = 200;

std::string_view describe(TokenType type) {
  constexpr std::array<std::string_view, 10> kNames{
      "text",   "'{{'",     "'}}'",     "'{%'",        "'%}'",
      "a name", "a string", "a number", "punctuation", "the end of the template"};
  return kNames.at(std::to_underlying(type));
}

bool is_word(const Token& token) {
  return token.type == TokenType::name || token.type == TokenType::punctuation;
}

}  // namespace

void Parser::parse(std::string_view source, Program& program) {
  Parser parser(tokenize(source), program);
  const DepthLimit limit(kMaxParseDepth);
  try {
    program.body = parser.parse_body({});
  } catch (const Failure& failure) {
    throw TemplateError(parser.peek().line, failure.what());
  }
  if (!parser.unknowns_.empty()) {
    const Expression& first = *parser.unknowns_.front();
    throw TemplateError(first.line, first.as<Unknown>()->message);
  }
}

const Token& Parser::peek(std::size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token& Parser::next() {
  const Token& token = peek();
  if (token.type != TokenType::end) ++position_;
  return token;
}

bool Parser::at(std::string_view word, std::size_t ahead) const {
  return is_word(peek(ahead)) && peek(ahead).text == word;
}

bool Parser::at_any(Words words) const {
  return std::ranges::any_of(words, [&](std::string_view word) { return at(word); });
}

bool Parser::accept(std::string_view word) {
  if (!at(word)) return false;
  next();
  return true;
}

void Parser::expect(std::string_view word) {
  if (!accept(word)) throw_expected(fmt::format("'{}'", word));
}

const Token& Parser::expect(TokenType type) {
  if (!at(type)) throw_expected(describe(type));
  return next();
}

void Parser::throw_expected(std::string_view wanted) const {
  if (is_word(peek())) throw_invalid("expected {}, found '{}'", wanted, excerpt(peek().text));
  throw_invalid("expected {}, found {}", wanted, describe(peek().type));
}

bool Parser::more_items(std::string_view closer, bool is_first) {
  if (is_first || accept(",")) return !accept(closer);
  expect(closer);
  return false;
}

const Expression* Parser::make(Expression::Node node, std::optional<int> line) {
  return &program_.expressions.emplace_back(std::move(node),
                                            line.value_or(tokens_[position_ - 1].line));
}

Symbol Parser::intern(std::string_view name) {
  const auto [entry, is_new] = program_.symbols.emplace(name, program_.names.size());
  if (is_new) {
    program_.names.push_back(Value::string(name));
    last_mention_.push_back(0);
  }
  return entry->second;
}

std::optional<Symbol> Parser::mentioned_since(std::size_t position, std::string_view name) {
  const Symbol symbol = intern(name);
  return last_mention_[symbol] > position ? std::optional(symbol) : std::nullopt;
}

}  // namespace baton::jinja
