#include "regex_syntax.h"

#include <cctype>
#include <optional>

#include "baton/base/error.h"
#include "baton/base/text.h"

#include "unicode.h"
#include "utf8.h"

namespace baton::tokenizer {
namespace {

constexpr int kMaxClassDepth = 16;

std::string write_code(char32_t code) {
  return fmt::format("\\x{{{:x}}}", static_cast<std::uint32_t>(code));
}

std::string write_class(const CodeRanges& set) {
  const CodeRanges without_surrogates = set & ~CodeRanges(0xd800, 0xdfff);
  std::string members;
  for (const auto& [first, last] : without_surrogates.ranges()) {
    members += write_code(first);
    if (last != first) members += '-' + write_code(last);
  }
  return members.empty() ? "(?:(?!))" : '[' + members + ']';
}

std::string write_word_boundary(bool negated) {
  const std::string word = write_class(ranges_of(CharacterSet::regex_word));
  return fmt::format("(?(?<={0})(?{1}{0})|(?{2}{0}))", word, negated ? '=' : '!',
                     negated ? '!' : '=');
}

class Translator {
 public:
  explicit Translator(std::string_view regex) : rest_(regex) {}

  std::string translate() {
    std::string out;
    while (!rest_.empty()) out += next_element();
    return out;
  }

 private:
  std::string next_element() {
    if (take("[")) return write_class(bracket(0));
    if (const auto set = class_escape()) return write_class(*set);
    if (take("\\b")) return write_word_boundary(false);
    if (take("\\B")) return write_word_boundary(true);
    for (const std::string_view anchor : {"\\A", "\\z", "\\Z"}) {
      if (take(anchor)) return std::string(anchor);
    }
    if (rest_.starts_with('\\')) return write_code(literal());
    if (take("(?")) return group_opening();
    if (const auto counts = interval()) return *counts;
    std::string same;
    append_utf8(literal(), same);
    return same;
  }

  std::string group_opening() {
    for (const std::string_view kind : {":", "=", "!", ">", "<=", "<!", "i:", "-i:"}) {
      if (take(kind)) return fmt::format("(?{}", kind);
    }
    refuse("this kind of group");
  }

  // "{1,3}" and the like. Any other brace is a literal.
  std::optional<std::string> interval() {
    if (!rest_.starts_with('{')) return std::nullopt;
    const std::size_t close = rest_.find_first_not_of("0123456789,", 1);
    if (close == std::string_view::npos || rest_[close] != '}') return std::nullopt;
    const std::string_view counts = rest_.substr(1, close - 1);
    if (counts.empty() || counts == ",") return std::nullopt;
    rest_.remove_prefix(close + 1);
    // Oniguruma reads these as a second quantifier, and PCRE2 as possessive or lazy.
    if (rest_.starts_with('+') || (rest_.starts_with('?') && !counts.contains(','))) {
      refuse("a quantifier on an interval");
    }
    return fmt::format("{{{}{}}}", counts.starts_with(',') ? "0" : "", counts);
  }

  // The rest of a class whose "[" has been read.
  CodeRanges bracket(int depth) {
    if (depth > kMaxClassDepth) refuse("a class nested this deeply");
    const bool negated = take("^");
    CodeRanges set = bracket_operand(depth);
    while (take("&&")) set = set & bracket_operand(depth);
    take("]");
    return negated ? ~set : set;
  }

  CodeRanges bracket_operand(int depth) {
    CodeRanges set = bracket_member(depth);
    while (!rest_.starts_with(']') && !rest_.starts_with("&&")) set = set | bracket_member(depth);
    return set;
  }

  CodeRanges bracket_member(int depth) {
    if (rest_.starts_with("[:")) refuse("a POSIX class");
    if (take("[")) return bracket(depth + 1);
    if (auto set = class_escape()) return std::move(*set);
    const char32_t first = literal();
    if (rest_.starts_with("-]") || !take("-")) return {first, first};
    const char32_t last = literal();
    if (last < first) refuse("a range that runs backwards");
    return {first, last};
  }

  // \s, \P{L} and the like.
  std::optional<CodeRanges> class_escape() {
    constexpr std::string_view kLetters = "sSdDwWpP";
    if (rest_.size() < 2 || rest_[0] != '\\' || !kLetters.contains(rest_[1])) return std::nullopt;
    const char letter = rest_[1];
    rest_.remove_prefix(2);
    const CodeRanges set = named_class(static_cast<char>(std::tolower(letter)));
    return std::isupper(letter) != 0 ? ~set : set;
  }

  CodeRanges named_class(char letter) {
    if (letter == 's') return ranges_of(CharacterSet::space);
    if (letter == 'w') return ranges_of(CharacterSet::regex_word);
    if (letter == 'd') return *find_property("Nd");
    std::string_view name = braced();
    const bool negated = name.starts_with('^');
    if (negated) name.remove_prefix(1);
    const auto set = find_property(name);
    if (!set) refuse(fmt::format("the property '{}'", name));
    return negated ? ~*set : *set;
  }

  char32_t literal() {
    if (take("\\u")) return hex(take_bytes(4));
    if (take("\\x")) return hex(rest_.starts_with('{') ? braced() : take_bytes(2));
    const bool escaped = take("\\");
    if (rest_.empty()) refuse("an unfinished class or escape");
    const Character character = character_at(rest_, 0);
    const char first_byte = take_bytes(character.size).front();
    if (!escaped || character.size > 1 || std::isalnum(first_byte) == 0) return character.code;
    // In the order of their codes, from the tab on.
    const std::size_t control = std::string_view("tnvfr").find(first_byte);
    if (control == std::string_view::npos) refuse(fmt::format("the escape \\{}", first_byte));
    return '\t' + control;
  }

  char32_t hex(std::string_view digits) const {
    const auto code = parse_whole<std::uint32_t>(digits, 16);
    if (!code || *code > kMaxCodePoint) refuse("this hex escape");
    return *code;
  }

  std::string_view braced() {
    if (!take("{") || !rest_.contains('}')) refuse("an escape without its braces");
    const std::string_view inside = take_bytes(rest_.find('}'));
    take("}");
    return inside;
  }

  bool take(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  std::string_view take_bytes(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  [[noreturn]] void refuse(std::string_view what) const {
    throw_invalid("{} is not supported in a regex, before '{}'", what, excerpt(rest_, 20));
  }

  std::string_view rest_;
};

}  // namespace

std::string to_pcre2_syntax(std::string_view regex) {
  return Translator(regex).translate();
}

}  // namespace baton::tokenizer
