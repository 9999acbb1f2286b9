#include "window_scan.h"

#include <bit>
#include <cstdint>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "baton/base/vector_level.h"

namespace baton::tokenizer {

#ifdef __x86_64__
namespace {

using Style = ScanRules::Style;

// One bit for each byte of a window, the first byte lowest.
using Mask = std::uint64_t;
constexpr std::size_t kWindowSize = 64;

struct Classes {
  Mask upper, lower, digit, space, white, line_end, printable, apostrophe, slash, non_ascii;
};

[[gnu::target("avx2")]] Mask top_bits(__m256i first_half, __m256i second_half) {
  return static_cast<std::uint32_t>(_mm256_movemask_epi8(first_half)) |
         static_cast<Mask>(_mm256_movemask_epi8(second_half)) << 32;
}

// Shifts the range to the lowest signed values, where one comparison finds it.
[[gnu::target("avx2")]] __m256i in_range(__m256i bytes, char first, char last) {
  const __m256i shifted = _mm256_add_epi8(bytes, _mm256_set1_epi8(static_cast<char>(128 - first)));
  return _mm256_cmpgt_epi8(_mm256_set1_epi8(static_cast<char>(last - first - 127)), shifted);
}

[[gnu::target("avx2")]] Mask between(const __m256i* window, char first, char last) {
  return top_bits(in_range(_mm256_loadu_si256(window), first, last),
                  in_range(_mm256_loadu_si256(window + 1), first, last));
}

[[gnu::target("avx2")]] Classes classify(std::string_view text) {
  const auto* const window = reinterpret_cast<const __m256i*>(text.data());
  const Mask space = between(window, ' ', ' ');
  return {.upper = between(window, 'A', 'Z'),
          .lower = between(window, 'a', 'z'),
          .digit = between(window, '0', '9'),
          .space = space,
          .white = space | between(window, '\t', '\r'),
          .line_end = between(window, '\n', '\n') | between(window, '\r', '\r'),
          .printable = between(window, '!', '~'),
          .apostrophe = between(window, '\'', '\''),
          .slash = between(window, '/', '/'),
          .non_ascii = top_bits(_mm256_loadu_si256(window), _mm256_loadu_si256(window + 1))};
}

Mask after(Mask bytes) {
  return bytes << 1;
}

Mask before(Mask bytes) {
  return bytes >> 1;
}

Mask run_starts(Mask bytes) {
  return bytes & ~after(bytes);
}

// From each seed to the end of its run, by the carry of an addition.
Mask rest_of_runs(Mask runs, Mask seeds) {
  return (((runs + seeds) ^ runs) & runs) | seeds;
}

Mask number_starts(Mask digits, std::uint32_t max_digits) {
  if (max_digits == 1) return digits;
  Mask after_full_piece = digits;
  for (std::uint32_t i = 1; i < max_digits; ++i) after_full_piece &= digits << i;
  Mask starts = 0;
  for (Mask next = run_starts(digits); next != 0; next = next << max_digits & after_full_piece) {
    starts |= next;
  }
  return starts;
}

// A run of white space breaks after its last line end, and before a final blank.
Mask white_starts(Mask white, Mask line_ends) {
  const Mask blanks = white & ~line_ends;
  Mask inner = 0;  // blanks with a line end later in their run
  for (Mask more = blanks & before(line_ends); more != 0; more = blanks & before(more)) {
    inner |= more;
  }
  return run_starts(white) | (blanks & ~inner & after(line_ends)) | (blanks & ~before(white));
}

Mask gpt2_starts(const Classes& bytes) {
  const Mask letters = bytes.upper | bytes.lower;
  const Mask symbols = ~(letters | bytes.digit | bytes.white);
  const Mask runs = run_starts(letters) | run_starts(bytes.digit) | run_starts(symbols);
  return (runs & ~after(bytes.space)) | white_starts(bytes.white, 0);
}

Mask piece_starts(const ScanRules& rules, const Classes& bytes) {
  if (rules.style == Style::gpt2) return gpt2_starts(bytes);
  const Mask letters = bytes.upper | bytes.lower;
  const Mask symbols = ~(letters | bytes.digit | bytes.white);
  const Mask trailing = rest_of_runs(bytes.line_end | (rules.slash_trails ? bytes.slash : 0),
                                     bytes.line_end & after(symbols));
  const Mask symbol_starts = run_starts(symbols & ~trailing) & ~after(bytes.space);
  const Mask prefixes = symbol_starts | (bytes.white & ~bytes.line_end);
  const Mask case_turns = rules.style == Style::cased ? bytes.upper & after(bytes.lower) : 0;
  return symbol_starts | (run_starts(letters) & ~after(prefixes)) | case_turns |
         (rules.max_digits > 0 ? number_starts(bytes.digit, rules.max_digits) : 0) |
         white_starts(bytes.white & ~trailing, bytes.line_end);
}

// Contractions are rare enough to be patched in one by one.
Mask with_contractions(const ScanRules& rules, std::string_view text, const Classes& bytes,
                       Mask starts) {
  const bool is_suffix = rules.style == Style::cased;
  Mask candidates = bytes.apostrophe & (is_suffix ? after(bytes.upper | bytes.lower) : starts);
  while (candidates != 0) {
    const Mask apostrophe = candidates & -candidates;
    const std::size_t size = contraction_size(rules, text, std::countr_zero(candidates));
    candidates ^= apostrophe;
    if (size == 0) continue;
    const Mask end = apostrophe << size;
    starts = (starts & ~(end - apostrophe)) | end | (is_suffix ? 0 : apostrophe);
    if (is_suffix) candidates &= ~end;  // a word takes only one
  }
  return starts;
}

// The bytes whose starts cannot change with what follows. That leaves out everything from the
// first byte that the masks do not describe, and the white space just before it.
Mask settled_bytes(const ScanRules& rules, const Classes& bytes) {
  Mask foreign = bytes.non_ascii;
  if (rules.style == Style::deepseek) foreign |= bytes.digit | ~(bytes.printable | bytes.white);
  const Mask solid = (foreign - 1) & ~foreign & ~bytes.white;
  return solid == 0 ? 0 : ~Mask{0} >> std::countl_zero(solid);
}

// Writes in groups of a fixed size, past the last piece, since their count cannot be predicted.
void push_pieces(std::string_view text, Mask ends, PieceSink& out) {
  constexpr std::size_t kGroupSize = 8;
  std::string_view* pieces = out.room_for(kWindowSize);
  out.commit(std::popcount(ends));
  for (std::size_t begin = 0; ends != 0; pieces += kGroupSize) {
#pragma GCC unroll kGroupSize
    for (std::size_t i = 0; i < kGroupSize; ++i) {
      const std::size_t end = std::countr_zero(ends);
      pieces[i] = {text.data() + begin, end - begin};
      begin = end;
      ends &= ends - 1;
    }
  }
}

[[gnu::target("avx2,bmi,bmi2,lzcnt,popcnt"), gnu::flatten]] std::size_t scan_with_avx2(
    const ScanRules& rules, std::string_view text, PieceSink& out) {
  std::string_view rest = text;
  while (rest.size() >= kWindowSize) {
    const Classes bytes = classify(rest);
    const Mask starts = with_contractions(rules, rest, bytes, piece_starts(rules, bytes));
    const Mask ends = starts & settled_bytes(rules, bytes) & ~Mask{1};
    if (ends == 0) break;
    push_pieces(rest, ends, out);
    rest.remove_prefix(std::bit_width(ends) - 1);
  }
  return text.size() - rest.size();
}

}  // namespace
#endif

WindowScan fastest_window_scan() {
#ifdef __x86_64__
  if (best_vector_level() >= VectorLevel::avx2) return scan_with_avx2;
#endif
  return nullptr;
}

}  // namespace baton::tokenizer
