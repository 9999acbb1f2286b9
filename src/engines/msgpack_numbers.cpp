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

// For each set of 8 bits, the positions of those that are 1.
constexpr auto kPositionsOfOnes = [] {
  std::array<std::array<std::uint8_t, 8>, 256> table{};
  for (unsigned bits = 0; bits < table.size(); ++bits) {
    for (unsigned left = bits, found = 0; left != 0; left &= left - 1)
      table[bits][found++] = std::countr_zero(left);
  }
  return table;
}();

// The highest bit of each of 64 bytes.
[[gnu::target("avx2")]] std::uint64_t top_bits(__m256i low, __m256i high) {
  const std::uint64_t upper = static_cast<std::uint32_t>(_mm256_movemask_epi8(high));
  return static_cast<std::uint32_t>(_mm256_movemask_epi8(low)) | upper << 32;
}

[[gnu::target("avx2")]] std::uint64_t places_of(unsigned char tag, __m256i low, __m256i high) {
  const __m256i tags = _mm256_set1_epi8(static_cast<char>(tag));
  return top_bits(_mm256_cmpeq_epi8(low, tags), _mm256_cmpeq_epi8(high, tags));
}

// A bit for each byte of a window that begins with a number.
struct Starts {
  std::uint64_t all;
  std::uint64_t invalid;  // with a tag that is no number's. Those after the first mean nothing
};

[[gnu::target("avx2")]] Starts find_starts(std::string_view window) {
  const __m256i low = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(window.data()));
  const __m256i high = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(&window[32]));
  const std::uint64_t before_four = places_of(0xce, low, high);
  const std::uint64_t before_two = places_of(0xcd, low, high) | before_four;  // or more
  const std::uint64_t before_one = places_of(0xcc, low, high) | before_two;
  const auto outside_payloads = [=](std::uint64_t starts) {
    return ~((starts & before_one) << 1 | (starts & before_two) << 2 | (starts & before_four) << 3 |
             (starts & before_four) << 4);
  };
  // A byte of a payload may look like a tag. Each round corrects at least the first such mistake.
  std::uint64_t starts = outside_payloads(outside_payloads(~std::uint64_t{0}));
  while (starts != outside_payloads(starts)) starts = outside_payloads(starts);
  return {starts, starts & top_bits(low, high) & ~before_one};
}

// For each of 8 bytes, the number that would begin there. It reads 16 bytes.
[[gnu::target("avx2")]] __m256i numbers_at_each(const char* bytes) {
  const __m256i both =
      _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes)));
  const __m256i tags = _mm256_cvtepu8_epi32(_mm256_castsi256_si128(both));
  const __m256i next_four =
      _mm256_shuffle_epi8(both, _mm256_setr_epi32(0x01020304, 0x02030405, 0x03040506, 0x04050607,
                                                  0x05060708, 0x06070809, 0x0708090a, 0x08090a0b));
  // Only a tag's lowest two bits choose.
  const __m256i unused_bits = _mm256_castps_si256(_mm256_permutevar_ps(
      _mm256_castsi256_ps(_mm256_setr_epi32(24, 16, 0, 0, 24, 16, 0, 0)), tags));
  return _mm256_blendv_epi8(tags, _mm256_srlv_epi32(next_four, unused_bits),
                            _mm256_cmpgt_epi32(tags, _mm256_set1_epi32(0x7f)));
}

// Takes numbers off both, up to about one that is not valid, the last 8 or the last 64 bytes.
[[gnu::target("avx2,bmi,bmi2,popcnt")]] void take_windows_with_avx2(
    std::string_view& bytes, std::span<std::uint32_t>& numbers) {
  constexpr int kStep = 56;  // leaves room for the end of its last number
  std::string_view rest = bytes;
  std::span<std::uint32_t> room = numbers;
  for (int done = kStep; done == kStep && rest.size() >= 64;) {
    const Starts starts = find_starts(rest);
    const int valid = std::min(kStep, std::countr_zero(starts.invalid) & ~7);
    for (done = 0; done < valid && room.size() >= 8; done += 8) {
      const auto here = static_cast<std::uint8_t>(starts.all >> done);
      const __m256i lanes = _mm256_cvtepu8_epi32(
          _mm_loadl_epi64(reinterpret_cast<const __m128i*>(kPositionsOfOnes[here].data())));
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(room.data()),
                          _mm256_permutevar8x32_epi32(numbers_at_each(&rest[done]), lanes));
      room = room.subspan(std::popcount(here));
    }
    rest.remove_prefix(done + std::countr_zero(starts.all >> done));
  }
  bytes = rest;
  numbers = room;
}

// Takes numbers off both, up to one that is not valid or the last 64 bytes.
//
// Windows lie a fixed step apart, so that only the place of a window's first number depends on the
// window before. A step leaves room for the end of its last number.
[[gnu::target("avx512f,avx512bw,avx512vbmi")]] void take_windows_with_avx512(
    std::string_view& bytes, std::span<std::uint32_t>& numbers) {
  constexpr int kStep = 56;
  constexpr int kNowhere = 63;  // where a tag that is no number's leads
  static constexpr auto kPositions = [] {
    std::array<char, 64> positions{};
    std::iota(positions.begin(), positions.end(), 0);
    return positions;
  }();
  // The lanes whose index has bit 0, 1, 2 and so on.
  constexpr std::array<__mmask64, 6> kIndexBits{0xaaaaaaaaaaaaaaaa, 0xcccccccccccccccc,
                                                0xf0f0f0f0f0f0f0f0, 0xff00ff00ff00ff00,
                                                0xffff0000ffff0000, 0xffffffff00000000};
  const __m512i positions = _mm512_loadu_si512(kPositions.data());
  const __m512i one = _mm512_set1_epi8(1);
  const __m512i step = _mm512_set1_epi8(kStep);
  const __m512i nowhere = _mm512_set1_epi8(kNowhere);
  const __m512i byte_index = _mm512_set1_epi32(0x03020100);
  const __m512i number_index = _mm512_srli_epi16(positions, 2) & _mm512_set1_epi8(15);

  // In every lane: how far into `bytes` the first number begins that has not been taken.
  __m512i first = _mm512_setzero_si512();
  for (; bytes.size() >= 64; bytes.remove_prefix(kStep)) {
    // For each byte: if a number began here, where would the next begin? A byte past the step
    // leads to itself, so that a walk stops at the next window's first number.
    const __m512i window = _mm512_loadu_si512(bytes.data());
    const __mmask64 is_tag = _mm512_movepi8_mask(window);
    const __m512i form = _mm512_min_epu8(
        _mm512_sub_epi8(window, _mm512_set1_epi8(static_cast<char>(0xcc))), _mm512_set1_epi8(3));
    const __m512i payload = _mm512_maskz_shuffle_epi8(is_tag, _mm512_set1_epi32(0x40040201), form);
    const __m512i next =
        _mm512_mask_min_epu8(positions, (__mmask64{1} << kStep) - 1,
                             _mm512_add_epi8(_mm512_add_epi8(positions, one), payload), nowhere);
    // Number k begins k such moves in, and each round doubles the move.
    __m512i starts = first;
    __m512i move = next;
    for (const __mmask64 has_bit : kIndexBits) {
      starts = _mm512_mask_permutexvar_epi8(starts, has_bit, starts, move);
      move = _mm512_permutexvar_epi8(move, move);
    }
    const __m512i ends = _mm512_permutexvar_epi8(starts, next);
    const __mmask64 is_here = _mm512_cmplt_epu8_mask(starts, step);
    const __mmask64 is_valid = _mm512_mask_cmpneq_epu8_mask(is_here, ends, nowhere);
    const std::size_t count = std::min<std::size_t>(std::popcount(is_valid), numbers.size());

    // Few windows have over 32 numbers, so this is seldom a mispredicted branch.
    const __m512i widths = _mm512_max_epu8(_mm512_permutexvar_epi8(starts, payload), one);
    for (std::size_t done = 0; done < std::max<std::size_t>(count, 32); done += 16) {
      const __m512i lanes =
          _mm512_add_epi8(number_index, _mm512_set1_epi8(static_cast<char>(done)));
      const __m512i sources =
          _mm512_sub_epi8(_mm512_permutexvar_epi8(lanes, ends), _mm512_add_epi8(byte_index, one));
      const __mmask64 is_used =
          _mm512_cmplt_epu8_mask(byte_index, _mm512_permutexvar_epi8(lanes, widths));
      _mm512_mask_storeu_epi32(numbers.data() + std::min(done, count),
                               static_cast<__mmask16>(((__mmask64{1} << count) - 1) >> done),
                               _mm512_maskz_permutexvar_epi8(is_used, sources, window));
    }
    numbers = numbers.subspan(count);
    if (numbers.empty() || is_valid != is_here) {
      first = _mm512_permutexvar_epi8(_mm512_set1_epi8(static_cast<char>(count)), starts);
      break;
    }
    // By now one move goes through the whole window.
    first = _mm512_sub_epi8(_mm512_permutexvar_epi8(first, move), step);
  }
  bytes.remove_prefix(_mm512_cvtsi512_si32(first) & 0xff);
}

#endif

}  // namespace

bool take_msgpack_numbers(std::string_view& bytes, std::span<std::uint32_t> numbers,
                          [[maybe_unused]] VectorLevel level) {
  std::string_view rest = bytes;
#ifdef __x86_64__
  if (level == VectorLevel::avx512) take_windows_with_avx512(rest, numbers);
  if (level == VectorLevel::avx2) take_windows_with_avx2(rest, numbers);
#endif
  for (std::uint32_t& number : numbers) {
    if (!take_number(rest, number)) return false;
  }
  bytes = rest;
  return true;
}

}  // namespace baton::engines
