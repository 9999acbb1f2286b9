#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rewriter.h"

namespace baton::tokenizer {

// The normalizer `Precompiled`: SentencePiece's table of replacements.
class CharacterMap {
 public:
  // The size of a double-array trie, the trie, and then the replacements, each ended by a NUL.
  // Throws a Failure if it is too short for that.
  explicit CharacterMap(std::string_view table);

  void operator()(Rewriter& rewriter) const;

 private:
  // For the shortest start of `text` that has one, as in `tokenizers`.
  std::optional<std::string_view> find_replacement(std::string_view text) const;
  void rewrite_grapheme(ByteRange grapheme, Rewriter& rewriter) const;

  std::vector<std::uint32_t> trie_;
  std::string replacements_;
};

}  // namespace baton::tokenizer
