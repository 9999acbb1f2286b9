#include "bpe.h"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "byte_alphabet.h"
#include "merging.h"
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
      short_tokens_(vocabulary_.tokens()),
      merges_(merges) {
  for (int byte = 0; byte < 256; ++byte) {
    byte_ids_[byte] = vocabulary_.find(std::string(1, static_cast<char>(byte))).value_or(kNoToken);
    fallback_ids_[byte] = spellings.find(fmt::format("<0x{:02X}>", byte)).value_or(kNoToken);
  }
  reachable_ = find_reachable();
  if (!merges_follow_text(merges)) return;
  junctions_ = Junctions(vocabulary_.tokens(), merges);
  if (options.byte_level) character_ids_ = find_character_ids(merges);
}

// A character's token can be made in advance if every merge that uses it ranks after all that
// build it, since the order of the other merges is then the same. Only characters of two and three
// bytes are common enough to bother.
std::vector<TokenId> Bpe::find_character_ids(std::span<const Merge> merges) const {
  const TokenStrings& tokens = vocabulary_.tokens();
  std::vector<std::uint32_t> built(tokens.size());
  std::vector<std::uint32_t> used(tokens.size(), MergeTable::kNoRank);
  for (const std::size_t size : {2, 3}) {
    for (const auto& [left, right, result, rank] : merges) {
      used[left] = std::min(used[left], rank);
      used[right] = std::min(used[right], rank);
      if (tokens[result].size() != size) continue;
      built[result] = std::max({built[result], built[left], built[right], rank});
    }
  }
  std::vector<TokenId> ids(0x10000, kNoToken);
  for (char32_t code = 0x80; code < ids.size(); ++code) {
    std::string text;
    append_utf8(code, text);
    const auto id = vocabulary_.find(text);
    if (id && reachable_[*id] && built[*id] < used[*id]) ids[code] = *id;
  }
  return ids;
}

std::vector<bool> Bpe::find_reachable() const {
  const TokenStrings& tokens = vocabulary_.tokens();
  WordBatch words;
  for (TokenId id = 0; id < tokens.size(); ++id) {
    append_symbols(tokens[id], words.symbols());
    words.end_word();
  }
  words.merge(merges_);
  std::vector<bool> reachable(tokens.size());
  for (TokenId id = 0; id < tokens.size(); ++id) {
    reachable[id] = words[id].size() == 1 && words[id][0] == id;
  }
  return reachable;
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

std::optional<TokenId> Bpe::find_token(std::string_view text, const ShortKey& key,
                                       Unit unit) const {
  const auto id = ShortKey::fits(text) ? short_tokens_.find(key) : vocabulary_.find(text);
  if (options_.ignore_merges && unit == Unit::piece) return id;
  return id && reachable_[*id] ? id : std::nullopt;
}

void Bpe::append_symbols(std::string_view text, std::vector<TokenId>& ids) const {
  if (!character_ids_.empty()) return append_bytes(text, ids);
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

void Bpe::append_bytes(std::string_view text, std::vector<TokenId>& ids) const {
  for (std::size_t at = 0; at < text.size();) {
    const auto [code, size] = character_at(text, at);
    const std::size_t end = at + size;
    if (size > 1 && code < character_ids_.size() && character_ids_[code] != kNoToken &&
        !junctions_.may_split_character(text, at) && !junctions_.may_split_character(text, end)) {
      ids.push_back(character_ids_[code]);
      at = end;
    }
    for (; at < end; ++at) ids.push_back(byte_ids_[byte_at(text, at)]);
  }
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
