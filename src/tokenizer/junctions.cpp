#include "junctions.h"

#include "utf8.h"

namespace baton::tokenizer {
namespace {

constexpr int kHashBits = 20;

std::size_t bit_of(std::uint64_t key) {
  return key * 0x9e3779b97f4a7c15 >> (64 - kHashBits);
}

// For a merge that sees whole characters on both sides.
std::uint64_t whole_key(char32_t left, char32_t right) {
  return std::uint64_t{left} << 32 | right;
}

// For any other: the byte before the boundary, and at most two bytes of the character after it.
std::uint64_t partial_key(std::uint8_t before, std::uint8_t lead, std::uint8_t second) {
  return 1ULL << 63 | before << 16 | lead << 8 | (lead < 0x80 ? 0 : second);
}

std::uint64_t partial_key_at(std::string_view text, std::size_t at) {
  return partial_key(text[at - 1], text[at], at + 1 < text.size() ? text[at + 1] : 0);
}

}  // namespace

Junctions::Junctions(const TokenStrings& tokens, std::span<const Merge> merges)
    : bits_((1 << kHashBits) / 64) {
  for (const Merge& merge : merges) {
    const std::string_view left = tokens[merge.left];
    const std::string_view right = tokens[merge.right];
    if (left.empty() || right.empty() || is_continuation(right[0])) continue;
    const std::string_view last = left.substr(previous_start(left, left.size()));
    if (!is_continuation(last[0]) && right.size() >= character_size(right[0])) {
      insert(whole_key(character_at(last, 0).code, character_at(right, 0).code));
    } else if (right.size() > 1) {
      insert(partial_key(left.back(), right[0], right[1]));
    } else {
      for (int second = 0x80; second < 0xc0; ++second) {
        insert(partial_key(left.back(), right[0], second));
      }
    }
  }
}

void Junctions::insert(std::uint64_t key) {
  bits_[bit_of(key) / 64] |= 1ULL << (bit_of(key) % 64);
}

bool Junctions::contains(std::uint64_t key) const {
  return (bits_[bit_of(key) / 64] >> (bit_of(key) % 64) & 1) != 0;
}

bool Junctions::may_split_character(std::string_view text, std::size_t at) const {
  return bits_.empty() || (at > 0 && at < text.size() && contains(partial_key_at(text, at)));
}

std::size_t Junctions::find_cuts(std::string_view text, std::span<std::size_t> ends) const {
  std::size_t count = 0;
  Character left = character_at(text, 0);
  for (std::size_t at = left.size; at < text.size() && !bits_.empty(); at += left.size) {
    const Character right = character_at(text, at);
    const bool joins_whole = contains(whole_key(left.code, right.code));
    const bool joins_part = contains(partial_key_at(text, at));
    // Cuts are too irregular to branch on.
    ends[count] = at;
    count += joins_whole || joins_part ? 0 : 1;
    if (count == ends.size()) return count;
    left = right;
  }
  ends[count] = text.size();
  return count + 1;
}

}  // namespace baton::tokenizer
