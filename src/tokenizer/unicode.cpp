#include "unicode.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "utf8.h"

namespace baton::tokenizer {
namespace {

struct NamedRanges {
  std::string_view name;
  std::string_view ranges;
};

#include "unicode_tables.inc"

// Reads hex pairs such as "41-5a aa ", where a lone number is paired with itself.
std::vector<CodeRanges::Range> parse_pairs(std::string_view text) {
  std::vector<CodeRanges::Range> pairs;
  const char* const end = text.data() + text.size();
  for (const char* at = text.data(); at != end; ++at) {
    std::uint32_t first = 0;
    at = std::from_chars(at, end, first, 16).ptr;
    std::uint32_t second = first;
    if (*at == '-') at = std::from_chars(at + 1, end, second, 16).ptr;
    pairs.emplace_back(first, second);
  }
  return pairs;
}

}  // namespace

CodeRanges::CodeRanges(std::vector<Range> ranges) {
  std::ranges::sort(ranges);
  for (const auto& [first, last] : ranges) {
    if (!ranges_.empty() && first <= ranges_.back().second + 1) {
      ranges_.back().second = std::max(ranges_.back().second, last);
    } else {
      ranges_.emplace_back(first, last);
    }
  }
}

CodeRanges CodeRanges::operator~() const {
  CodeRanges gaps;
  char32_t next = 0;
  for (const auto& [first, last] : ranges_) {
    if (first > next) gaps.ranges_.emplace_back(next, first - 1);
    next = last + 1;
  }
  if (next <= kMaxCodePoint) gaps.ranges_.emplace_back(next, kMaxCodePoint);
  return gaps;
}

CodeRanges CodeRanges::operator|(const CodeRanges& other) const {
  std::vector<Range> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return CodeRanges(std::move(both));
}

CodeSet::CodeSet(const CodeRanges& ranges) {
  for (const auto& [first, last] : ranges.ranges()) {
    words_.resize(last / 64 + 1);
    for (char32_t code = first; code <= last; ++code) words_[code / 64] |= 1ULL << (code % 64);
  }
}

std::size_t CodeSet::skip(std::string_view text, std::size_t at) const {
  while (at < text.size()) {
    const Character character = character_at(text, at);
    if (!contains(character.code)) break;
    at += character.size;
  }
  return at;
}

std::size_t CodeSet::skip_back(std::string_view text) const {
  std::size_t end = text.size();
  while (end > 0) {
    const std::size_t start = previous_start(text, end);
    if (!contains(character_at(text, start).code)) break;
    end = start;
  }
  return end;
}

std::optional<CodeRanges> find_property(std::string_view name) {
  for (const NamedRanges& script : kScripts) {
    if (script.name == name) return CodeRanges(parse_pairs(script.ranges));
  }
  std::optional<CodeRanges> found;
  for (const NamedRanges& category : kCategories) {
    if (name.empty() || !category.name.starts_with(name)) continue;
    found = found.value_or(CodeRanges()) | CodeRanges(parse_pairs(category.ranges));
  }
  return found;
}

CodeRanges ranges_of(CharacterSet set) {
  return CodeRanges(parse_pairs(kComponentSets.at(std::to_underlying(set)).ranges));
}

const CodeSet& spaces() {
  static const CodeSet set(ranges_of(CharacterSet::space));
  return set;
}

std::vector<std::pair<char32_t, char32_t>> lowercase_pairs() {
  return parse_pairs(kLowercasePairs);
}

}  // namespace baton::tokenizer
