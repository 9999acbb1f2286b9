#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

// Where each byte of a cache belongs, worked out from the engines' page formats. It shares no code
// with the library, and includes none of its headers.
namespace baton::kv::test {

inline constexpr std::byte kPoison{0xee};

// The cache of one side of a transfer.
struct Shape {
  std::string preset;
  std::uint64_t layers = 2;
  std::uint64_t tp = 1;
  std::uint64_t stages = 1;
  std::uint64_t page_tokens = 64;
  std::uint64_t page_count = 0;
};

// The tokens [first_token, tokens) of a prompt, whose content follows from its seed.
struct Prompt {
  std::uint64_t seed = 0;
  std::uint64_t tokens = 0;
  std::uint64_t first_token = 0;
  std::vector<std::uint32_t> pages;
};

// Gives the prompt shuffled pages.
Prompt place(const Shape& shape, std::uint64_t seed, std::uint64_t tokens,
             std::uint64_t first_token = 0);

struct Oracle {
  Shape shape;
  std::uint64_t tp_rank = 0;
  std::uint64_t stage = 0;

  void write(std::span<std::byte> pool, const Prompt& prompt) const;
  // Poisons the prompt's rows. Returns the first that was wrong, or nothing.
  std::string take(std::span<std::byte> pool, const Prompt& prompt) const;
};

}  // namespace baton::kv::test
