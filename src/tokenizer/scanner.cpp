#include "scanner.h"

#include "unicode.h"
#include "utf8.h"

namespace baton::tokenizer {
namespace {

using Style = ScanRules::Style;

constexpr std::uint8_t kPrefix = 1 << 0;    // may go in front of a word
constexpr std::uint8_t kWordHead = 1 << 1;  // may be in the upper-case start of a cased word
constexpr std::uint8_t kWord = 1 << 2;      // may be in the rest of it, or in an uncased word
constexpr std::uint8_t kNumber = 1 << 3;
constexpr std::uint8_t kSymbol = 1 << 4;
constexpr std::uint8_t kSpace = 1 << 5;
constexpr std::uint8_t kLineEnd = 1 << 6;
constexpr std::uint8_t kHan = 1 << 7;

CodeRanges property(std::string_view name) {
  return *find_property(name);
}

std::vector<std::uint8_t> assign_roles(const ScanRules& rules) {
  std::vector<std::uint8_t> roles(kMaxCodePoint + 1);
  const auto assign = [&](std::uint8_t role, const CodeRanges& set) {
    for (const auto& [first, last] : set.ranges()) {
      for (char32_t code = first; code <= last; ++code) roles[code] |= role;
    }
  };
  const CodeRanges letters = property("L");
  const CodeRanges word = rules.marks_are_letters ? letters | property("M") : letters;
  const CodeRanges han = rules.han_apart ? property("Han") : CodeRanges();
  const CodeRanges space = ranges_of(CharacterSet::space);
  const CodeRanges line_ends({{'\n', '\n'}, {'\r', '\r'}});

  if (rules.style == Style::cased) {
    const CodeRanges caseless = property("Lm") | property("Lo") | property("M");
    assign(kWordHead, (caseless | property("Lu") | property("Lt")) & ~han);
    assign(kWord, (caseless | property("Ll")) & ~han);
  } else {
    assign(kWord, word);
  }
  if (rules.style == Style::deepseek) {
    const CodeRanges symbols = property("P") | property("S");
    assign(kSymbol, symbols);
    assign(kPrefix, ~(line_ends | letters | symbols));
  } else {
    const CodeRanges numbers = property("N");
    assign(kNumber, numbers);
    assign(kSymbol, ~(space | word | numbers));
    assign(kPrefix,
           rules.style == Style::gpt2 ? CodeRanges(' ', ' ') : ~(line_ends | letters | numbers));
  }
  if (rules.style != Style::gpt2) assign(kLineEnd, line_ends);
  assign(kSpace, space);
  assign(kHan, han);
  return roles;
}

// Finds where pieces end, one character at a time. A function for one alternative of the pattern
// returns `at` if that does not match.
class Matcher {
 public:
  Matcher(const ScanRules& rules, std::span<const std::uint8_t> roles, std::string_view text)
      : rules_(rules), roles_(roles), text_(text) {}

  std::size_t piece_end(std::size_t at) const {
    if (has(at, kHan)) return skip(at, kHan);
    if (const std::size_t end = word(at); end > at) return end;
    if (const std::size_t end = number(at); end > at) return end;
    if (const std::size_t end = symbols(at); end > at) return end;
    return has(at, kSpace) ? white_space(at) : unmatched(at);
  }

 private:
  std::size_t word(std::size_t at) const {
    if (rules_.style == Style::cased) {
      const std::size_t end = cased_word(at);
      return end > at ? end + contraction_size(rules_, text_, end) : at;
    }
    if (const std::size_t size = contraction_size(rules_, text_, at)) return at + size;
    if (rules_.style == Style::deepseek) {
      if (const std::size_t end = symbol_and_ascii_word(at); end > at) return end;
    }
    const std::size_t start = starts_prefixed_word(at) ? next(at) : at;
    return skip(start, kWord);
  }

  bool starts_prefixed_word(std::size_t at) const {
    return has(at, kPrefix) && has(next(at), kWord);
  }

  std::size_t symbol_and_ascii_word(std::size_t at) const {
    if (byte_at(text_, at) >= 0x80 || !has(at, kSymbol)) return at;
    std::size_t end = at + 1;
    while (end < text_.size() && is_ascii_letter(text_[end])) ++end;
    return end > at + 1 ? end : at;
  }

  // `prefix? head* rest+`, or else `prefix? head+`. A mark can be the prefix or a letter.
  std::size_t cased_word(std::size_t at) const {
    const std::size_t start = has(at, kPrefix) ? next(at) : at;
    const std::size_t head_end = skip(start, kWordHead);
    if (has(head_end, kWord)) return skip(head_end, kWord);
    for (std::size_t end = head_end; end > at; end = previous(end)) {
      if (has(previous(end), kWord)) return end;
    }
    return head_end > start ? head_end : at;
  }

  std::size_t number(std::size_t at) const {
    if (rules_.max_digits == 0) return run_after_optional_space(at, kNumber);
    for (std::uint32_t count = 0; count < rules_.max_digits && has(at, kNumber); ++count) {
      at = next(at);
    }
    return at;
  }

  std::size_t symbols(std::size_t at) const {
    std::size_t end = run_after_optional_space(at, kSymbol);
    if (end == at) return at;
    const auto is_slash = [&] { return end < text_.size() && text_[end] == '/'; };
    while (has(end, kLineEnd) || (rules_.slash_trails && is_slash())) ++end;
    return end;
  }

  // Up to the last line end, if the run has one. Else its last character is left for what follows.
  std::size_t white_space(std::size_t at) const {
    std::size_t end = at;
    std::size_t last_line_end = at;
    for (; has(end, kSpace); end = next(end)) {
      if (has(end, kLineEnd)) last_line_end = end + 1;
    }
    if (last_line_end > at) return last_line_end;
    return end < text_.size() && end > next(at) ? previous(end) : end;
  }

  std::size_t unmatched(std::size_t at) const {
    do {
      at = next(at);
    } while (at < text_.size() && !has(at, kWord | kSymbol | kSpace) && !starts_prefixed_word(at));
    return at;
  }

  std::size_t run_after_optional_space(std::size_t at, std::uint8_t role) const {
    const std::size_t start = text_[at] == ' ' ? at + 1 : at;
    return has(start, role) ? skip(start, role) : at;
  }

  std::size_t skip(std::size_t at, std::uint8_t role) const {
    while (at < text_.size()) {
      const Character character = character_at(text_, at);
      if ((roles_[character.code] & role) == 0) break;
      at += character.size;
    }
    return at;
  }

  bool has(std::size_t at, std::uint8_t role) const {
    return at < text_.size() && (roles_[character_at(text_, at).code] & role) != 0;
  }

  std::size_t next(std::size_t at) const { return at + character_at(text_, at).size; }
  std::size_t previous(std::size_t at) const { return previous_start(text_, at); }

  const ScanRules& rules_;
  std::span<const std::uint8_t> roles_;
  std::string_view text_;
};

}  // namespace

Scanner::Scanner(const ScanRules& rules, WindowScan scan_window)
    : rules_(rules), scan_window_(scan_window), roles_(assign_roles(rules)) {}

void Scanner::split(std::string_view text, PieceSink& out) const {
  const Matcher matcher(rules_, roles_, text);
  for (std::size_t at = 0; at < text.size();) {
    if (scan_window_ != nullptr && byte_at(text, at) < 0x80) {
      at += scan_window_(rules_, text.substr(at), out);
    }
    const std::size_t end = matcher.piece_end(at);
    out.push(text.substr(at, end - at));
    at = end;
  }
}

}  // namespace baton::tokenizer
