#pragma once

#include <cstdint>

namespace baton::worker {

// Folds `value` into `state`, with SplitMix64's finalizer.
constexpr std::uint64_t mix(std::uint64_t state, std::uint64_t value) {
  std::uint64_t z = (state ^ (value * 0xd6e8feb86659fd93)) + 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

}  // namespace baton::worker
