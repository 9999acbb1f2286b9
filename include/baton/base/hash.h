#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace baton {

// For long texts. It is no defence against someone who knows the seed.
std::uint64_t hash_bytes(std::span<const std::byte> bytes, std::uint64_t seed);

}  // namespace baton
