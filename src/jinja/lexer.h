#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace baton::jinja {

enum class TokenType {
  text,
  print_begin,  // {{
  print_end,    // }}
  block_begin,  // {%
  block_end,    // %}
  name,
  string,
  number,
  punctuation,
  end,
};

struct Token {
  TokenType type = TokenType::end;
  std::string text;  // of a string: without its quotes and escapes
  int line = 1;
};

// Applies white space control, with trim_blocks and lstrip_blocks on, and drops comments.
// The last token has the type `end`.
std::vector<Token> tokenize(std::string_view source);

}  // namespace baton::jinja
