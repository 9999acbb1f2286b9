#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace baton::worker {

using Digest = std::array<char, 32>;

// Of `first` followed by `second`.
Digest sha256(std::string_view first, std::string_view second = {});

// The first 8 bytes, big-endian.
std::uint64_t shorten(const Digest& digest);

}  // namespace baton::worker
