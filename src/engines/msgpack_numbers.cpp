// A number under 128 is its own tag. The tags 0xcc, 0xcd and 0xce come before 1, 2 and 4 bytes,
// with the highest first. Token ids vary in width at random, so nothing here branches on it.

#include "msgpack_numbers.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace baton::engines {
namespace {

constexpr std::size_t kGroup = 16;

bool take_number(std::string_view& bytes, std::uint32_t& number) {
  static_assert(std::endian::native == std::endian::little);
  std::uint64_t word = 0;
  if (bytes.size() >= sizeof word) [[likely]] {
    std::memcpy(&word, bytes.data(), sizeof word);
  } else {
    bytes.copy(reinterpret_cast<char*>(&word), sizeof word);
  }
  const std::uint64_t tag = word & 0xff;
  const std::uint64_t payload = tag >> 7 << (tag & 3);
  if (((tag - 0xcc) & -(tag >> 7)) > 2 || payload >= bytes.size()) return false;
  const std::uint64_t mask = ((std::uint64_t{1} << 8 * payload) - 1) | 0x7f;
  number = std::byteswap(word) >> (56 - 8 * payload) & mask;
  bytes.remove_prefix(1 + payload);
  return true;
}

#ifdef __x86_64__

// Takes groups of numbers off both, for as long as a group ends within the next 62 bytes.
[[gnu::target("avx512f,avx512bw,avx512vbmi")]] void take_groups_with_avx512(
    std::string_view& bytes, std::span<std::uint32_t>& numbers) {
  static constexpr auto kAfter = [] {
    std::array<char, 64> positions{};
    std::iota(positions.begin(), positions.end(), 1);
    return positions;
  }();
  // The bytes of the numbers whose index has bit 0, 1, 2 or 3.
  constexpr std::array<__mmask64, 4> kIndexBits{0xf0f0f0f0f0f0f0f0, 0xff00ff00ff00ff00,
                                                0xffff0000ffff0000, 0xffffffff00000000};
  const __m512i nowhere = _mm512_set1_epi8(63);
  const __m512i byte_index = _mm512_set1_epi32(0x03020100);
  for (; numbers.size() >= kGroup && bytes.size() >= 64; numbers = numbers.subspan(kGroup)) {
    // For each byte: if a number began here, where would the next begin?
    const __m512i window = _mm512_loadu_si512(bytes.data());
    const __mmask64 is_tag = _mm512_movepi8_mask(window);
    const __m512i form = _mm512_min_epu8(
        _mm512_sub_epi8(window, _mm512_set1_epi8(static_cast<char>(0xcc))), _mm512_set1_epi8(3));
    const __m512i payload = _mm512_maskz_shuffle_epi8(is_tag, _mm512_set1_epi32(0x40040201), form);
    const __m512i next =
        _mm512_min_epu8(_mm512_add_epi8(_mm512_loadu_si512(kAfter.data()), payload), nowhere);
    // Number k begins k such steps in, and each round doubles the step.
    __m512i starts = _mm512_setzero_si512();
    for (__m512i step = next; const __mmask64 has_bit : kIndexBits) {
      starts = _mm512_mask_permutexvar_epi8(starts, has_bit, starts, step);
      step = _mm512_permutexvar_epi8(step, step);
    }
    const __m512i ends = _mm512_permutexvar_epi8(starts, next);
    const int taken = _mm_extract_epi8(_mm512_extracti32x4_epi32(ends, 3), 15);
    if (taken == 63) return;

    const __m512i one = _mm512_set1_epi8(1);
    const __m512i widths = _mm512_max_epu8(_mm512_permutexvar_epi8(starts, payload), one);
    const __m512i sources = _mm512_sub_epi8(ends, _mm512_add_epi8(byte_index, one));
    _mm512_storeu_si512(
        numbers.data(),
        _mm512_maskz_permutexvar_epi8(_mm512_cmplt_epu8_mask(byte_index, widths), sources, window));
    bytes.remove_prefix(taken);
  }
}

#endif

}  // namespace

bool take_msgpack_numbers(std::string_view& bytes, std::span<std::uint32_t> numbers) {
  std::string_view rest = bytes;
  while (!numbers.empty()) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vbmi")) take_groups_with_avx512(rest, numbers);
#endif
    const std::size_t count = std::min(numbers.size(), kGroup);
    for (std::uint32_t& number : numbers.first(count)) {
      if (!take_number(rest, number)) return false;
    }
    numbers = numbers.subspan(count);
  }
  bytes = rest;
  return true;
}

}  // namespace baton::engines
