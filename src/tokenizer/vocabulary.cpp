#include "vocabulary.h"

#include <bit>

#include <xxhash.h>

#include "baton/base/error.h"

namespace baton::tokenizer {
namespace {

constexpr std::uint32_t kIdMask = (1U << kTokenIdBits) - 1;

std::uint64_t hash_of(std::string_view token) {
  return XXH3_64bits(token.data(), token.size());
}

std::uint32_t tag_of(std::uint64_t hash) {
  return static_cast<std::uint32_t>(hash >> 32) & ~kIdMask;
}

TokenId id_in(std::uint32_t slot) {
  return static_cast<TokenId>(slot & kIdMask) - 1;
}

}  // namespace

void TokenStrings::set(TokenId id, std::string_view text) {
  if (id < 0 || id > kMaxTokenId) throw_invalid("token ids must be from 0 to {}", kMaxTokenId);
  if (id >= size()) slots_.resize(id + 1);
  Slot slot{.size = static_cast<std::uint32_t>(text.size())};
  if (text.size() <= kShortBytes) {
    text.copy(slot.bytes.data(), text.size());
  } else {
    slot.offset = static_cast<std::uint32_t>(long_bytes_.size());
    long_bytes_ += text;
  }
  slots_[id] = slot;
}

Vocabulary::Vocabulary(TokenStrings tokens)
    : tokens_(std::move(tokens)), slots_(std::bit_ceil(tokens_.size() * 3U / 2 + 1)) {
  for (TokenId id = 0; id < tokens_.size(); ++id) {
    if (tokens_[id].empty()) continue;
    const std::uint64_t hash = hash_of(tokens_[id]);
    slots_[slot_of(tokens_[id], hash)] = tag_of(hash) | (id + 1);
  }
}

std::optional<TokenId> Vocabulary::find(std::string_view token) const {
  const std::uint32_t slot = slots_[slot_of(token, hash_of(token))];
  if (slot == 0) return std::nullopt;
  return id_in(slot);
}

std::size_t Vocabulary::slot_of(std::string_view token, std::uint64_t hash) const {
  const std::size_t mask = slots_.size() - 1;
  for (std::size_t at = hash & mask;; at = (at + 1) & mask) {
    const std::uint32_t slot = slots_[at];
    if (slot == 0 || ((slot & ~kIdMask) == tag_of(hash) && tokens_[id_in(slot)] == token))
      return at;
  }
}

}  // namespace baton::tokenizer
