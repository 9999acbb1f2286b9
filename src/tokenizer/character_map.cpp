#include "character_map.h"

#include <cstring>

#include <utf8proc.h>

#include "baton/base/error.h"

#include "utf8.h"

namespace baton::tokenizer {
namespace {

// A node of the trie, in the layout of the library darts-clone.
struct TrieUnit {
  bool has_leaf() const { return (bits >> 8 & 1) != 0; }
  std::uint32_t label() const { return bits & 0x800000ff; }
  std::uint32_t offset() const { return bits >> 10 << ((bits & 0x200) >> 6); }
  std::uint32_t value() const { return bits & 0x7fffffff; }

  std::uint32_t bits;
};

}  // namespace

CharacterMap::CharacterMap(std::string_view table) {
  std::uint32_t trie_bytes = 0;
  if (table.size() >= sizeof trie_bytes) std::memcpy(&trie_bytes, table.data(), sizeof trie_bytes);
  table.remove_prefix(std::min(table.size(), sizeof trie_bytes));
  if (trie_bytes < sizeof(TrieUnit) || trie_bytes > table.size() ||
      !is_utf8(table.substr(trie_bytes)))
    throw_invalid("the normalizer's precompiled_charsmap is damaged");
  trie_.resize(trie_bytes / sizeof(TrieUnit));
  std::memcpy(trie_.data(), table.data(), std::span(trie_).size_bytes());
  replacements_ = table.substr(trie_bytes);
}

std::optional<std::string_view> CharacterMap::find_replacement(std::string_view text) const {
  const auto unit_at = [&](std::size_t at) { return TrieUnit{at < trie_.size() ? trie_[at] : 0}; };
  std::size_t at = unit_at(0).offset();
  for (const unsigned char byte : text) {
    const TrieUnit unit = unit_at(at ^= byte);
    if (byte == 0 || unit.label() != byte) break;
    at ^= unit.offset();
    if (!unit.has_leaf()) continue;
    const std::size_t start = unit_at(at).value();
    if (start >= replacements_.size() || is_continuation(replacements_[start])) break;
    return &replacements_[start];
  }
  return std::nullopt;
}

// `tokenizers` looks a short grapheme up whole, and else each of its characters.
void CharacterMap::rewrite_grapheme(ByteRange grapheme, Rewriter& rewriter) const {
  constexpr std::size_t kLongestWhole = 5;
  const auto replace = [&](ByteRange range) {
    const auto replacement = find_replacement(slice(rewriter.text(), range));
    if (replacement) rewriter.replace(range, *replacement);
    return replacement.has_value();
  };
  if (grapheme.end - grapheme.begin <= kLongestWhole && replace(grapheme)) return;
  for (std::size_t at = grapheme.begin; at < grapheme.end;) {
    const std::size_t end = at + character_at(rewriter.text(), at).size;
    replace({std::exchange(at, end), end});
  }
}

void CharacterMap::operator()(Rewriter& rewriter) const {
  const std::string_view text = rewriter.text();
  std::size_t begin = 0;
  utf8proc_int32_t last = 0;
  utf8proc_int32_t state = 0;
  for (std::size_t at = 0; at < text.size();) {
    const Character character = character_at(text, at);
    const auto code = static_cast<utf8proc_int32_t>(character.code);
    if (at > 0 && utf8proc_grapheme_break_stateful(last, code, &state))
      rewrite_grapheme({std::exchange(begin, at), at}, rewriter);
    last = code;
    at += character.size;
  }
  if (!text.empty()) rewrite_grapheme({begin, text.size()}, rewriter);
}

}  // namespace baton::tokenizer
