#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "junctions.h"
#include "merge_table.h"
#include "vocabulary.h"

namespace baton::tokenizer {

struct BpeOptions {
  bool byte_level = false;     // merging starts from bytes, and not from characters
  bool ignore_merges = false;  // a piece that is a token is emitted without merging
  bool byte_fallback = false;  // a character that is no token becomes tokens such as "<0x0A>"
  bool fuse_unknown = false;
  std::optional<TokenId> unknown;  // without it, what has no token is dropped
};

// The BPE model: turns one piece into ids.
class Bpe {
 public:
  Bpe() = default;
  // `spellings` has the tokens as the file spells them.
  Bpe(const Vocabulary& spellings, std::span<const Merge> merges, const BpeOptions& options);

  bool ignores_merges() const { return options_.ignore_merges; }
  const Junctions& junctions() const { return junctions_; }

  // The token of a piece that is emitted as just that one.
  std::optional<TokenId> find_whole(std::string_view piece) const;
  // The same by merging alone, whatever `ignore_merges` says.
  std::optional<TokenId> find_merged(std::string_view text) const;
  void merge(std::string_view text, std::vector<TokenId>& ids) const;

 private:
  bool merges_follow_text(std::span<const Merge> merges) const;
  void append_symbols(std::string_view text, std::vector<TokenId>& ids) const;
  bool append_fallback(std::string_view unit, std::vector<TokenId>& ids) const;

  BpeOptions options_;
  Vocabulary vocabulary_;  // tokens as they appear in pieces
  MergeTable merges_;
  Junctions junctions_;
  std::vector<bool> reachable_;  // by id: merging the token's own text gives the token
  std::array<TokenId, 256> byte_ids_{};
  std::array<TokenId, 256> fallback_ids_{};
};

}  // namespace baton::tokenizer
