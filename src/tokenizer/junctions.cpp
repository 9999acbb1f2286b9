#include "junctions.h"

#include "utf8.h"

namespace baton::tokenizer {
namespace {

constexpr int kHashBits = 20;

std::size_t hash_pair(char32_t left, char32_t right) {
  return (std::uint64_t{left} << 32 | right) * 0x9e3779b97f4a7c15 >> (64 - kHashBits);
}

std::size_t byte_pair(std::uint8_t left, std::uint8_t right) {
  return left << 8 | right;
}

}  // namespace

Junctions::Junctions(const TokenStrings& tokens, std::span<const Merge> merges)
    : character_pairs_(1 << kHashBits) {
  for (const Merge& merge : merges) {
    const std::string_view left = tokens[merge.left];
    const std::string_view right = tokens[merge.right];
    if (left.empty() || right.empty() || is_continuation(right.front())) continue;
    const std::string_view last = left.substr(previous_start(left, left.size()));
    if (is_continuation(last.front()) || right.size() < character_size(right.front())) {
      byte_pairs_[byte_pair(left.back(), right.front())] = true;
    } else {
      character_pairs_[hash_pair(character_at(last, 0).code, character_at(right, 0).code)] = true;
    }
  }
}

std::size_t Junctions::find_cuts(std::string_view text, std::span<std::size_t> ends) const {
  std::size_t count = 0;
  Character left = character_at(text, 0);
  for (std::size_t at = left.size; at < text.size() && !character_pairs_.empty(); at += left.size) {
    const Character right = character_at(text, at);
    const bool by_character = character_pairs_[hash_pair(left.code, right.code)];
    const bool by_byte = byte_pairs_[byte_pair(text[at - 1], text[at])];
    // Cuts are too irregular to branch on.
    ends[count] = at;
    count += by_character || by_byte ? 0 : 1;
    if (count == ends.size()) return count;
    left = right;
  }
  ends[count] = text.size();
  return count + 1;
}

}  // namespace baton::tokenizer
