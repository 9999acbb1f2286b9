#include "lexer.h"

#include <algorithm>
#include <array>
#include <optional>

#include "baton/base/error.h"

#include "literals.h"
#include "template_error.h"
#include "unicode.h"

namespace baton::jinja {
namespace {

// Every line ends in LF, except the last.
std::string normalize_newlines(std::string_view source) {
  std::string normal;
  for (std::size_t at = 0; at < source.size(); ++at) {
    if (source.substr(at, 2) != "\r\n") normal += source[at] == '\r' ? '\n' : source[at];
  }
  if (normal.ends_with('\n')) normal.pop_back();
  return normal;
}

std::size_t find_tag(std::string_view text) {
  std::size_t at = text.find('{');
  while (at < text.size() - 1 && !std::string_view("{%#").contains(text[at + 1])) {
    at = text.find('{', at + 1);
  }
  return at < text.size() - 1 ? at : kNotFound;
}

bool is_trim_sign(std::string_view text) {
  return text.starts_with('-') || text.starts_with('+');
}

// The length of the block end that `text` starts with, or 0.
std::size_t block_end_length(std::string_view text) {
  const std::size_t sign = is_trim_sign(text) ? 1 : 0;
  return text.substr(sign).starts_with("%}") ? sign + 2 : 0;
}

// When `text` starts with the tag {% word %}, the offset of that tag's end.
std::optional<std::size_t> match_bare_tag(std::string_view text, std::string_view word) {
  if (!text.starts_with("{%")) return std::nullopt;
  std::string_view rest = without_leading_space(text.substr(is_trim_sign(text.substr(2)) ? 3 : 2));
  if (!rest.starts_with(word)) return std::nullopt;
  rest = without_leading_space(rest.substr(word.size()));
  if (block_end_length(rest) == 0) return std::nullopt;
  return text.size() - rest.size();
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) {}

  std::vector<Token> run() {
    try {
      while (!rest_.empty()) {
        read_text(find_tag(rest_));
        if (!rest_.empty()) read_tag();
      }
    } catch (const Failure& failure) {
      throw TemplateError(line_, failure.what());
    }
    emit(TokenType::end, "");
    return std::move(tokens_);
  }

 private:
  void emit(TokenType type, std::string_view text) {
    tokens_.push_back({type, std::string(text), line_});
  }

  void advance(std::size_t length) {
    if (length == 0) return;
    line_ += static_cast<int>(std::ranges::count(rest_.substr(0, length), '\n'));
    at_line_start_ = rest_[length - 1] == '\n';
    rest_.remove_prefix(length);
  }

  void skip_space() { advance(rest_.size() - without_leading_space(rest_).size()); }

  // Reads up to the tag at `tag_offset`, less the white space that the tag strips.
  void read_text(std::size_t tag_offset) {
    const std::string_view text = rest_.substr(0, tag_offset);
    const std::string_view kept = strip_before_tag(text, rest_.substr(text.size()));
    if (!kept.empty()) emit(TokenType::text, kept);
    advance(text.size());
  }

  std::string_view strip_before_tag(std::string_view text, std::string_view tag) const {
    if (tag.empty() || tag.substr(2).starts_with('+')) return text;
    if (tag.substr(2).starts_with('-')) return without_trailing_space(text);
    const std::size_t last_line = text.rfind('\n') + 1;
    const bool tag_starts_line =
        (last_line > 0 || at_line_start_) && without_leading_space(text.substr(last_line)).empty();
    return tag_starts_line && !tag.starts_with("{{") ? text.substr(0, last_line) : text;
  }

  void read_tag() {
    if (const auto end = match_bare_tag(rest_, "raw")) return read_raw(*end);
    const char kind = rest_[1];
    advance(is_trim_sign(rest_.substr(2)) ? 3 : 2);
    if (kind == '#') return skip_comment();
    emit(kind == '%' ? TokenType::block_begin : TokenType::print_begin, "");
    read_code(kind == '%');
    emit(kind == '%' ? TokenType::block_end : TokenType::print_end, "");
    leave_tag(kind == '%');
  }

  // Passes the two characters that end a tag, any sign before them, and the space that they strip.
  void leave_tag(bool trims_newline) {
    const char sign = rest_[0];
    advance(is_trim_sign(rest_) ? 3 : 2);
    if (sign == '-') skip_space();
    if (trims_newline && sign != '+' && rest_.starts_with('\n')) advance(1);
  }

  void skip_comment() {
    const std::size_t end = rest_.find("#}");
    if (end == kNotFound) throw_invalid("a comment is not closed");
    advance(end > 0 && is_trim_sign(rest_.substr(end - 1)) ? end - 1 : end);
    leave_tag(true);
  }

  void read_raw(std::size_t opening_end) {
    advance(opening_end);
    leave_tag(false);
    for (std::size_t at = rest_.find("{%"); at != kNotFound; at = rest_.find("{%", at + 2)) {
      if (const auto closing_end = match_bare_tag(rest_.substr(at), "endraw")) {
        read_text(at);
        advance(*closing_end);
        return leave_tag(true);
      }
    }
    throw_invalid("a raw block is not closed");
  }

  // Reads tokens up to the end of the tag, which does not count inside brackets: {{ {1: {}} }}.
  void read_code(bool is_block) {
    open_brackets_ = 0;
    for (skip_space(); !rest_.empty(); skip_space()) {
      const bool at_end = is_block ? block_end_length(rest_) > 0
                                   : rest_.starts_with("}}") || rest_.starts_with("-}}");
      if (at_end && open_brackets_ == 0) return;
      read_token();
    }
    throw_invalid("a tag is not closed");
  }

  void read_token() {
    if (rest_[0] == '\'' || rest_[0] == '"') return read_string();
    // In `pairs.0.1`, the digits are two subscripts.
    const bool after_dot =
        tokens_.back().type == TokenType::punctuation && tokens_.back().text == ".";
    if (const std::size_t length = number_length(rest_, !after_dot)) {
      return read_as(TokenType::number, length);
    }
    std::string_view after = rest_;
    while (!after.empty() && is_word_character(first_character(after).code)) take_character(after);
    if (after.size() < rest_.size()) return read_as(TokenType::name, rest_.size() - after.size());
    read_punctuation();
  }

  void read_as(TokenType type, std::size_t length) {
    emit(type, rest_.substr(0, length));
    advance(length);
  }

  void read_string() {
    std::size_t end = 1;
    while (end < rest_.size() && rest_[end] != rest_[0]) end += rest_[end] == '\\' ? 2 : 1;
    if (end >= rest_.size()) throw_invalid("a string is not closed");
    emit(TokenType::string, unescape(rest_.substr(1, end - 1)));
    advance(end + 1);
  }

  void read_punctuation() {
    constexpr std::array<std::string_view, 6> kPairs{"//", "**", "==", "!=", "<=", ">="};
    for (const std::string_view pair : kPairs) {
      if (rest_.starts_with(pair)) return read_as(TokenType::punctuation, pair.size());
    }
    if (std::string_view("([{").contains(rest_[0])) {
      ++open_brackets_;
    } else if (std::string_view(")]}").contains(rest_[0]) && open_brackets_ > 0) {
      --open_brackets_;
    } else if (!std::string_view("+-*/%~<>=.:|,").contains(rest_[0])) {
      throw_invalid("unexpected '{}'", first_character(rest_).bytes);
    }
    read_as(TokenType::punctuation, 1);
  }

  std::string_view rest_;
  int line_ = 1;
  bool at_line_start_ = true;
  std::size_t open_brackets_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  return Lexer(normalize_newlines(source)).run();
}

}  // namespace baton::jinja
