#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace baton::tokenizer {

// A set of code points as sorted ranges, for set algebra at load.
class CodeRanges {
 public:
  using Range = std::pair<char32_t, char32_t>;  // first and last

  CodeRanges() = default;
  CodeRanges(char32_t first, char32_t last) : ranges_{{first, last}} {}
  // The ranges may overlap and come in any order.
  explicit CodeRanges(std::vector<Range> ranges);

  std::span<const Range> ranges() const { return ranges_; }

  CodeRanges operator~() const;
  CodeRanges operator|(const CodeRanges& other) const;
  CodeRanges operator&(const CodeRanges& other) const { return ~(~*this | ~other); }

 private:
  std::vector<Range> ranges_;
};

// A set of code points as a bitmap, for testing text.
class CodeSet {
 public:
  explicit CodeSet(const CodeRanges& ranges);

  bool contains(char32_t code) const {
    return code / 64 < words_.size() && (words_[code / 64] >> (code % 64) & 1) != 0;
  }

  // The end of the run of members that starts at `at`.
  std::size_t skip(std::string_view text, std::size_t at) const;
  // The start of the run of members that ends `text`.
  std::size_t skip_back(std::string_view text) const;

 private:
  std::vector<std::uint64_t> words_;
};

// What \p{NAME} matches, for a general category ("L", "Lu") or a script ("Han").
std::optional<CodeRanges> find_property(std::string_view name);

// The characters that components of `tokenizers` act on, in the order of the generated table.
enum class CharacterSet {
  space,
  regex_word,    // \w in a file's regex
  word,          // for `single_word` and the Whitespace pre-tokenizer
  digit,         // for Digits
  punctuation,   // for Punctuation
  accent,        // for StripAccents
  normalizable,  // plays some part in some normal form
  nfc_unstable,  // NFC may change it, move it, or join it to what comes before
  bert_control,  // BertNormalizer drops it
  bert_chinese,  // and puts this between spaces
  bert_accent,
};

CodeRanges ranges_of(CharacterSet set);
const CodeSet& spaces();

// Each character with its lower case, sorted. One that lowers to two characters is listed twice.
std::vector<std::pair<char32_t, char32_t>> lowercase_pairs();

}  // namespace baton::tokenizer
