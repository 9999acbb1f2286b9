#include "bpe.h"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "byte_alphabet.h"
#include "utf8.h"

namespace baton::tokenizer {
namespace {

Vocabulary as_bytes(const TokenStrings& spellings) {
  TokenStrings tokens;
  for (TokenId id = 0; id < spellings.size(); ++id) {
    tokens.set(id, spelled_bytes(spellings[id]).value_or(""));
  }
  return Vocabulary(std::move(tokens));
}

}  // namespace

Bpe::Bpe(const Vocabulary& spellings, std::span<const Merge> merges, const BpeOptions& options)
    : options_(options),
      vocabulary_(options.byte_level ? as_bytes(spellings.tokens()) : spellings),
      merges_(merges) {
  for (int byte = 0; byte < 256; ++byte) {
    byte_ids_[byte] = vocabulary_.find(std::string(1, static_cast<char>(byte))).value_or(kNoToken);
    fallback_ids_[byte] = spellings.find(fmt::format("<0x{:02X}>", byte)).value_or(kNoToken);
  }
  const TokenStrings& tokens = vocabulary_.tokens();
  if (merges_follow_text(merges)) junctions_ = Junctions(tokens, merges);
  std::vector<TokenId> ids;
  for (TokenId id = 0; id < tokens.size(); ++id) {
    ids.clear();
    merge(tokens[id], ids);
    reachable_.push_back(ids.size() == 1 && ids[0] == id);
  }
}

// Whether a merge can only join symbols where the text has their tokens side by side. It is not so
// if characters can be dropped or unknown, or if fallback bytes merge.
bool Bpe::merges_follow_text(std::span<const Merge> merges) const {
  for (int byte = 0; byte < 256; ++byte) {
    const bool has_token = byte_ids_[byte] != kNoToken;
    const bool falls_back = options_.byte_fallback && fallback_ids_[byte] != kNoToken;
    if (!has_token && (options_.byte_level || !falls_back)) return false;
  }
  const auto is_fallback = [&](TokenId id) { return fallback_byte(vocabulary_.tokens()[id]); };
  return !options_.byte_fallback || std::ranges::none_of(merges, [&](const Merge& merge) {
    return is_fallback(merge.left) || is_fallback(merge.right);
  });
}

std::optional<TokenId> Bpe::find_whole(std::string_view piece) const {
  return options_.ignore_merges ? vocabulary_.find(piece) : find_merged(piece);
}

std::optional<TokenId> Bpe::find_merged(std::string_view text) const {
  const auto id = vocabulary_.find(text);
  return id && reachable_[*id] ? id : std::nullopt;
}

void Bpe::merge(std::string_view text, std::vector<TokenId>& ids) const {
  const std::size_t start = ids.size();
  append_symbols(text, ids);
  ids.resize(start + merges_.apply(std::span(ids).subspan(start)));
}

void Bpe::append_symbols(std::string_view text, std::vector<TokenId>& ids) const {
  // As in `tokenizers`, an unknown token waits for the next known one, even past fallback bytes.
  bool unknown_waits = false;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t size = options_.byte_level ? 1 : character_at(text, at).size;
    const std::string_view unit = text.substr(at, size);
    at += size;
    const TokenId id =
        size == 1 ? byte_ids_[byte_at(unit, 0)] : vocabulary_.find(unit).value_or(kNoToken);
    if (id != kNoToken) {
      if (std::exchange(unknown_waits, false)) ids.push_back(*options_.unknown);
      ids.push_back(id);
    } else if (!append_fallback(unit, ids) && options_.unknown) {
      if (unknown_waits && !options_.fuse_unknown) ids.push_back(*options_.unknown);
      unknown_waits = true;
    }
  }
  if (unknown_waits) ids.push_back(*options_.unknown);
}

bool Bpe::append_fallback(std::string_view unit, std::vector<TokenId>& ids) const {
  if (!options_.byte_fallback) return false;
  const std::string bytes = options_.byte_level ? spell_bytes(unit) : std::string(unit);
  const auto lacks_token = [&](std::uint8_t byte) { return fallback_ids_[byte] == kNoToken; };
  if (std::ranges::any_of(bytes, lacks_token)) return false;
  for (const std::uint8_t byte : bytes) ids.push_back(fallback_ids_[byte]);
  return true;
}

}  // namespace baton::tokenizer
