#pragma once

#include <cstdlib>
#include <string_view>

#include "baton/base/error.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it.
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size);

// Each fuzzer defines `consume`, which may refuse its input with a Failure. Any other exception is
// a finding, as is a sanitizer's report or a failed `require`.
namespace baton::fuzz {

void consume(std::string_view input);

inline void require(bool holds, std::string_view claim) {
  if (holds) return;
  fmt::print(stderr, "it is not true that {}\n", claim);
  std::abort();
}

// Takes the bytes before the first `separator` off the input.
inline std::string_view take_part(std::string_view& input, std::string_view separator) {
  const std::string_view part = input.substr(0, input.find(separator));
  input.remove_prefix(std::min(input.size(), part.size() + separator.size()));
  return part;
}

// Takes one byte off the input as a number below `count`. The digit 0 is the first.
inline std::size_t take_choice(std::string_view& input, std::size_t count) {
  if (input.empty()) return 0;
  const auto choice = static_cast<unsigned char>(input[0] - '0');
  input.remove_prefix(1);
  return choice % count;
}

}  // namespace baton::fuzz
