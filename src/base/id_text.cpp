#include "id_text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <memory>

#include <fmt/format.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "baton/base/vector_level.h"

namespace baton {
namespace {

struct Digits {
  std::array<char, 4> text{};
  std::uint32_t size = 0;
};

// Of a number under 1,000, with a comma after them.
constexpr Digits digits_of(std::uint32_t number, std::uint32_t least_digits) {
  Digits digits{.size = std::max(least_digits, number < 10 ? 1U : number < 100 ? 2U : 3U)};
  for (std::uint32_t at = digits.size; at > 0; number /= 10)
    digits.text[--at] = static_cast<char>('0' + number % 10);
  digits.text[digits.size++] = ',';
  return digits;
}

// An id is written as its thousands and the rest, since a table of whole ids would not stay in the
// CPU's cache.
constexpr auto kThousands = [] {
  std::array<Digits, 1000> table{};
  for (std::uint32_t number = 1; number < table.size(); ++number) {
    table[number] = digits_of(number, 1);
    --table[number].size;
  }
  return table;
}();

// The second half has the leading zeros that are needed after thousands.
constexpr auto kRests = [] {
  std::array<Digits, 2000> table{};
  for (std::uint32_t number = 0; number < table.size(); ++number)
    table[number] = digits_of(number % 1000, number < 1000 ? 1 : 3);
  return table;
}();

char* write_digits(char* out, const Digits& digits) {
  std::memcpy(out, digits.text.data(), digits.text.size());
  return out + digits.size;
}

// With a comma after it. Ids vary in length at random, so this does not branch on that.
char* write_id(char* out, TokenId id) {
  const auto number = static_cast<std::uint32_t>(id);
  if (number >= 1'000'000) [[unlikely]]
    return fmt::format_to(out, "{},", id);
  out = write_digits(out, kThousands[number / 1000]);
  return write_digits(out, kRests[std::min(number, 1000 + number % 1000)]);
}

#ifdef __x86_64__

// Writes eight at a time and takes them off `ids`, up to a group with one of over six digits.
[[gnu::target("avx512f,avx512bw,avx512vbmi2")]] char* write_ids_with_avx512(
    std::span<const TokenId>& ids, char* out) {
  constexpr std::uint64_t kEachId = 0x01'01'01'01'01'01'01'01;
  for (; ids.size() >= 8; ids = ids.subspan(8)) {
    const __m512i numbers =
        _mm512_cvtepu32_epi64(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(ids.data())));
    if (_mm512_cmpge_epu64_mask(numbers, _mm512_set1_epi64(1'000'000)) != 0) break;
    // Each division is a multiplication that is exact in this range. An id becomes two numbers of
    // three digits, and each of those four bytes.
    const __m512i high =
        _mm512_srli_epi64(_mm512_mul_epu32(numbers, _mm512_set1_epi64(4'294'968)), 32);
    const __m512i low = numbers - _mm512_mul_epu32(high, _mm512_set1_epi64(1000));
    const __m512i halves = high | _mm512_slli_epi64(low, 32);
    const __m512i hundreds = _mm512_mulhi_epu16(halves, _mm512_set1_epi16(656));
    const __m512i tens = _mm512_mulhi_epu16(halves, _mm512_set1_epi16(6554));
    const __m512i ten = _mm512_set1_epi16(10);
    const __m512i digits = hundreds |
                           _mm512_slli_epi32(tens - _mm512_mullo_epi16(hundreds, ten), 8) |
                           _mm512_slli_epi32(halves - _mm512_mullo_epi16(tens, ten), 16);
    // An id's bytes are kept from its first digit that is not 0, or else from its last, but for the
    // gap between its halves.
    const std::uint64_t starts = _mm512_test_epi8_mask(digits, digits) | 0x40 * kEachId;
    const std::uint64_t kept = (starts | ~(starts - kEachId)) & ~(0x08 * kEachId);
    const __m512i text = digits | _mm512_set1_epi64(0x2c'30'30'30'00'30'30'30);
    _mm512_storeu_si512(out, _mm512_maskz_compress_epi8(kept, text));
    out += std::popcount(kept);
  }
  return out;
}

#endif

constexpr std::size_t kMaxIdBytes = 12;

// `out` has room for kMaxIdBytes each. Returns their end.
char* write_ids(std::span<const TokenId> ids, char* out) {
#ifdef __x86_64__
  if (best_vector_level() == VectorLevel::avx512) out = write_ids_with_avx512(ids, out);
#endif
  for (const TokenId id : ids) out = write_id(out, id);
  return out;
}

}  // namespace

void append_ids(std::string& out, std::span<const TokenId> ids) {
  if (ids.empty()) return;
  // Written apart, so that `out` grows by no more than they need: it may be kept for long.
  // NOLINTNEXTLINE(*-avoid-c-arrays): a vector would be filled with zeros first.
  const auto buffer = std::make_unique_for_overwrite<char[]>(ids.size() * kMaxIdBytes);
  out.append(buffer.get(), write_ids(ids, buffer.get()));
}

std::vector<TokenId> read_ids(std::string_view text, std::size_t count) {
  std::vector<TokenId> ids(count);
  const char* const end = text.data() + text.size();
  for (const char* at = text.data(); TokenId & id : ids) at = std::from_chars(at, end, id).ptr + 1;
  return ids;
}

}  // namespace baton
