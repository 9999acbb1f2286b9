#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "baton/base/ids.h"

namespace baton::tokenizer {

// Two ids and a rank have to fit one word of the merge table.
constexpr int kTokenIdBits = 21;
constexpr TokenId kMaxTokenId = (1 << kTokenIdBits) - 2;
constexpr TokenId kNoToken = -1;

// A string for each id. Nearly all lie in their slots, and so take one read from memory.
class TokenStrings {
 public:
  // One past the highest id.
  TokenId size() const { return static_cast<TokenId>(slots_.size()); }

  // Empty for an id that has none.
  std::string_view operator[](TokenId id) const {
    if (id < 0 || id >= size()) return {};
    const Slot& slot = slots_[id];
    return {slot.size <= kShortBytes ? slot.bytes.data() : long_bytes_.data() + slot.offset,
            slot.size};
  }

  // Throws if the id is out of range.
  void set(TokenId id, std::string_view text);

 private:
  static constexpr std::size_t kShortBytes = 12;

  struct Slot {
    std::uint32_t size = 0;
    union {
      std::array<char, kShortBytes> bytes{};
      std::uint32_t offset;  // in `long_bytes_`
    };
  };

  std::vector<Slot> slots_;
  std::string long_bytes_;
};

// Tokens by id, and ids by token.
class Vocabulary {
 public:
  Vocabulary() : Vocabulary(TokenStrings()) {}
  // Of two ids with one string, the higher is found.
  explicit Vocabulary(TokenStrings tokens);

  const TokenStrings& tokens() const { return tokens_; }
  std::optional<TokenId> find(std::string_view token) const;

 private:
  // The slot that holds `token`, or else the empty one where it belongs.
  std::size_t slot_of(std::string_view token, std::uint64_t hash) const;

  TokenStrings tokens_;
  // An id plus one, under some bits of its hash so that a probe seldom reads a wrong string.
  std::vector<std::uint32_t> slots_;
};

}  // namespace baton::tokenizer
