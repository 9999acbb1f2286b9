#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <iterator>

namespace baton {

// The memory that a stream's last token touched. By its next token that has left the CPU's caches,
// and fetching it all at once is several times quicker than meeting each miss in turn.
//
// It is only a hint: an address that is stale, missing or another stream's does no harm.
class WorkingSet {
 public:
  // Fetches it, and has this thread gather the next one.
  void recall() const {
    for (std::size_t at = 0; at < lines_.count; ++at) __builtin_prefetch(lines_.addresses[at]);
    gathered.count = 0;
  }
  void remember() {
    lines_.count = gathered.count;
    std::copy_n(gathered.addresses.begin(), gathered.count, lines_.addresses.begin());
  }

  static void note(const auto&... objects) { (note_bytes(&objects, sizeof objects), ...); }
  // Where strings or vectors will grow.
  static void note_ends(const auto&... sequences) {
    (note_bytes(std::data(sequences) + std::size(sequences), 1), ...);
  }
  static void note_bytes(const void* start, std::size_t bytes) {
    constexpr std::size_t kLineBytes = 64;
    for (std::size_t at = 0; at < bytes && gathered.count < kMostLines; at += kLineBytes)
      gathered.addresses[gathered.count++] = static_cast<const char*>(start) + at;
  }

 private:
  static constexpr std::size_t kMostLines = 127;

  struct Lines {
    std::size_t count;
    std::array<const void*, kMostLines> addresses;
  };

  static constinit inline thread_local Lines gathered{};
  Lines lines_{};
};

}  // namespace baton
