#include "baton/base/arena.h"

#include <array>

#include "baton/base/invariant.h"

namespace baton {
namespace {

#ifdef BATON_IS_SANITIZED
constexpr bool kArenasOpen = false;  // A sanitizer is to see each object freed.
#else
constexpr bool kArenasOpen = true;
#endif

}  // namespace

Arena::Arena() {
  invariant(!block.is_open, "a thread has one arena at a time");
  // Its pages count only once they have been touched.
  thread_local const auto memory = std::make_unique_for_overwrite<std::array<std::byte, kBytes>>();
  block.start = memory->data();
  block.is_open = kArenasOpen;
}

// NOLINTNEXTLINE(bugprone-exception-escape): it throws only if memory has run out.
Arena::~Arena() {
  block.is_open = false;
  if (invariant(block.objects == 0, "nothing outlives its request's arena")) block.used = 0;
}

}  // namespace baton
