#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>

namespace baton {

inline constexpr std::size_t kCacheLineBytes = 64;

inline void prefetch(const void* start, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += kCacheLineBytes)
    __builtin_prefetch(static_cast<const char*>(start) + at);
}

// The memory that a stream's last token touched. By its next token that has left the CPU's caches,
// and fetching it all at once is several times quicker than meeting each miss in turn.
//
// It is only a hint: an address that is stale, missing or another stream's does no harm.
class WorkingSet {
 public:
  // Fetches it, and has this thread gather the next one.
  void recall() const {
    for (std::size_t at = 0; at < ranges_.count; ++at) {
      const std::uintptr_t range = ranges_.packed[at];
      for (std::size_t line = 0; line <= range % kCacheLineBytes; ++line) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        __builtin_prefetch(reinterpret_cast<const void*>(range + line * kCacheLineBytes));
      }
    }
    gathered.count = 0;
  }
  void remember() {
    ranges_.count = gathered.count;
    std::copy_n(gathered.packed.begin(), gathered.count, ranges_.packed.begin());
  }

  static void note(const auto&... objects) { (note_bytes(&objects, sizeof objects), ...); }
  // Where strings or vectors will grow.
  static void note_ends(const auto&... sequences) {
    (note_bytes(std::data(sequences) + std::size(sequences), 1), ...);
  }
  static void note_bytes(const void* start, std::size_t bytes) {
    if (bytes == 0 || gathered.count == kMostRanges) return;
    const auto address = reinterpret_cast<std::uintptr_t>(start);
    const std::size_t offset = address % kCacheLineBytes;
    gathered.packed[gathered.count++] =
        address - offset + std::min((offset + bytes - 1) / kCacheLineBytes, kMostLines - 1);
  }

 private:
  static constexpr std::size_t kMostLines = 16;  // of one range
  static constexpr std::size_t kMostRanges = 63;

  // The list is cold too, so it is small: each is a line's address, plus how many lines follow.
  struct Ranges {
    std::size_t count;
    std::array<std::uintptr_t, kMostRanges> packed;
  };

  static constinit inline thread_local Ranges gathered{};
  Ranges ranges_{};
};

}  // namespace baton
