#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace baton::tokenizer {

// The split patterns of published models are variations on one: contractions, words with one
// character in front, numbers, runs of symbols, and white space. These are the variations.
struct ScanRules {
  enum class Style {
    gpt2,      // only a space goes in front, of numbers too; line ends are not set apart
    uncased,   // a word is a run of letters
    cased,     // a word ends where lower case turns to upper, and keeps its contraction
    deepseek,  // like `uncased`, but numbers and control characters match nothing
  };

  Style style = Style::uncased;
  bool contractions = true;
  std::uint32_t max_digits = 0;  // in one piece; 0 for no limit
  bool marks_are_letters = false;
  bool slash_trails = false;  // "/" joins the line ends after a run of symbols
  bool han_apart = false;     // runs of Han characters are pieces of their own
};

struct KnownPattern {
  std::string_view regex;
  ScanRules rules;
};

// The pattern that is built into the ByteLevel pre-tokenizer.
constexpr ScanRules kGpt2Rules{.style = ScanRules::Style::gpt2};
// Kimi publishes its pattern in Python code, and not in its tokenizer files.
constexpr ScanRules kKimiRules{
    .style = ScanRules::Style::cased, .max_digits = 3, .han_apart = true};

std::span<const KnownPattern> known_patterns();

// The size of the contraction, such as "'ll", that starts at `at`, or 0.
std::size_t contraction_size(const ScanRules& rules, std::string_view text, std::size_t at);

}  // namespace baton::tokenizer
