#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "junctions.h"
#include "merge_table.h"
#include "short_tokens.h"
#include "vocabulary.h"

namespace baton::tokenizer {

struct BpeOptions {
  bool byte_level = false;     // merging starts from bytes, and not from characters
  bool ignore_merges = false;  // a piece that is a token is emitted without merging
  bool byte_fallback = false;  // a character that is no token becomes tokens such as "<0x0A>"
  bool fuse_unknown = false;
  std::optional<TokenId> unknown;  // without it, what has no token is dropped
};

// `ignore_merges` holds for a whole piece, and not for the fragments that it is cut into.
enum class Unit : std::uint8_t { piece, fragment };

// The tables of a BPE model.
class Bpe {
 public:
  Bpe() = default;
  // `spellings` has the tokens as the file spells them.
  Bpe(const Vocabulary& spellings, std::span<const Merge> merges, const BpeOptions& options);

  bool ignores_merges() const { return options_.ignore_merges; }
  const Junctions& junctions() const { return junctions_; }
  const MergeTable& merges() const { return merges_; }

  // Makes `find_token` faster, if it comes a little later.
  void prefetch(const ShortKey& key) const { short_tokens_.prefetch(key); }
  // The token that `text` is encoded as, if it is just one. `key` is the text's.
  std::optional<TokenId> find_token(std::string_view text, const ShortKey& key, Unit unit) const;
  // What merging starts from.
  void append_symbols(std::string_view text, std::vector<TokenId>& ids) const;

 private:
  bool merges_follow_text(std::span<const Merge> merges) const;
  std::vector<bool> find_reachable() const;
  std::vector<TokenId> find_character_ids(std::span<const Merge> merges) const;
  void append_bytes(std::string_view text, std::vector<TokenId>& ids) const;
  bool append_fallback(std::string_view unit, std::vector<TokenId>& ids) const;

  BpeOptions options_;
  Vocabulary vocabulary_;  // tokens as they appear in pieces
  ShortTokens short_tokens_;
  MergeTable merges_;
  Junctions junctions_;
  std::vector<bool> reachable_;  // by id: merging the token's own text gives the token
  // By code point, in a byte-level model that has a token for every byte: the tokens that can
  // stand in for a character's bytes from the start.
  std::vector<TokenId> character_ids_;
  std::array<TokenId, 256> byte_ids_{};
  std::array<TokenId, 256> fallback_ids_{};
};

}  // namespace baton::tokenizer
