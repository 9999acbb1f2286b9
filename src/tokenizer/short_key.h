#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace baton::tokenizer {

// A text of up to 15 bytes in two words: the bytes, zeros, and last their count. The key of a
// longer text has only its start, and does not identify it, unless it comes from `of_run`.
class ShortKey {
 public:
  static constexpr std::size_t kSize = 16;

  ShortKey() = default;

  explicit ShortKey(std::string_view text) {
    std::array<char, kSize> padded{};
    *this = from_padded({padded.data(), text.copy(padded.data(), kSize)});
  }

  // Faster, but reads kSize bytes however short `text` is.
  static ShortKey from_padded(std::string_view text) {
    const std::size_t size = std::min(text.size(), kSize);
    Words words{};
    std::memcpy(words.data(), text.data(), kSize);
    ShortKey key;
    key.words_ = {words[0] & kTextBits[size][0], (words[1] & kTextBits[size][1]) | size << 56};
    return key;
  }

  // For a longer text that repeats one byte.
  static ShortKey of_run(char byte, std::size_t count) {
    ShortKey key;
    key.words_ = {count << 8 | static_cast<unsigned char>(byte), kIsRun};
    return key;
  }

  static bool fits(std::string_view text) { return text.size() < kSize; }

  bool identifies_text() const { return (words_[1] >> 56 & kSize) == 0; }

  // Each text has two keys, for callers that keep two answers for it.
  bool is_tagged() const { return (words_[1] & kTag) != 0; }
  ShortKey tagged(bool tag) const {
    ShortKey key = *this;
    key.words_[1] = (words_[1] & ~kTag) | (tag ? kTag : 0);
    return key;
  }

  // The high bits are the good ones.
  std::uint64_t hash() const { return (words_[0] ^ std::rotl(words_[1], 29)) * 0x9e3779b97f4a7c15; }

  // Without a branch, since which entry of a bucket matches is a toss-up.
  bool operator==(const ShortKey& other) const {
    return ((words_[0] ^ other.words_[0]) | (words_[1] ^ other.words_[1])) == 0;
  }

 private:
  using Words = std::array<std::uint64_t, 2>;

  static constexpr std::uint64_t kTag = 1ULL << 63;
  static constexpr std::uint64_t kIsRun = 1ULL << 62;

  static_assert(std::endian::native == std::endian::little);
  static constexpr std::array<Words, kSize + 1> kTextBits = [] {
    std::array<Words, kSize + 1> bits{};
    for (std::size_t size = 0; size <= kSize; ++size) {
      for (std::size_t at = 0; at < std::min(size, kSize - 1); ++at)
        bits[size][at / 8] |= 0xffULL << (at % 8 * 8);
    }
    return bits;
  }();

  Words words_{};
};

}  // namespace baton::tokenizer
