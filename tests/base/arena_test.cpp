#include "baton/base/arena.h"

#include <map>
#include <random>

#include <gtest/gtest.h>

namespace baton {
namespace {

TEST(Arena, ObjectsKeepTheirBytesInAnyOrderOfReleaseAndPastItsSize) {
  std::mt19937 random(1);
  const auto before = make_in_arena<int>(7);
  for (int request = 0; request < 3; ++request) {
    const Arena arena;
    std::map<char, ArenaString> texts;
    for (std::size_t taken = 0; taken < 4 * Arena::kBytes;) {
      const char letter = static_cast<char>('a' + random() % 26);
      ASSERT_EQ(texts[letter].find_first_not_of(letter), std::string::npos);
      texts.erase(letter);
      taken += texts.emplace(letter, ArenaString(random() % 2000, letter)).first->second.size();
    }
  }
  EXPECT_EQ(*before, 7);
}

TEST(Arena, WhatIsMadeInAPauseOutlivesIt) {
  ArenaString kept;
  {
    const Arena arena;
    const Arena::Pause pause;
    kept.assign(100, 'a');
  }
  const Arena next;
  const ArenaString other(100, 'b');
  EXPECT_EQ(std::string_view(kept), std::string(100, 'a'));
  EXPECT_EQ(std::string_view(other), std::string(100, 'b'));
}

}  // namespace
}  // namespace baton
