#include "index/handle_table.h"

#include <map>
#include <random>

#include <gtest/gtest.h>

namespace baton::routing::trie {
namespace {

// It grows to `most`, churns there, and empties again.
void expect_to_equal_a_map(const std::vector<EngineHandle>& handles, std::size_t most) {
  std::mt19937 random(1);
  HandleTable table;
  std::map<EngineHandle, RunId> expected;
  const RunId steps = 20 * handles.size();
  for (RunId step = 0; step < steps; ++step) {
    const EngineHandle handle = handles[random() % handles.size()];
    const HandleTable::Block* block = table.find(handle);
    ASSERT_EQ(block != nullptr, expected.contains(handle));
    const bool grows = step < steps / 2 && expected.size() < most;
    if (block == nullptr && grows) expected[handle] = table.insert(handle, {step, 0}).run;
    if (block == nullptr || grows) continue;
    ASSERT_EQ(block->run, expected.extract(handle).mapped());
    table.erase(*block);
    table.shrink_if_sparse();
    if (step % 97 != 0) continue;
    std::map<EngineHandle, RunId> held;
    table.for_each([&](const HandleTable::Block& each) { held[each.handle] = each.run; });
    ASSERT_EQ(held, expected);
    ASSERT_EQ(table.size(), expected.size());
  }
}

TEST(HandleTable, EqualsAMapAtEveryLoad) {
  std::mt19937_64 random(2);
  for (const std::size_t most : {1, 5, 11, 23, 373, 374}) {
    std::vector<EngineHandle> handles(2 * most);
    std::ranges::generate(handles, std::ref(random));
    expect_to_equal_a_map(handles, most);
  }
}

TEST(HandleTable, EqualsAMapWhenEveryHandleHasTheSameBucketAndTag) {
  // These undo the table's mixing, so the hashes are 0, 1, 2 and so on.
  constexpr std::uint64_t kInverse = 0xf1de83e19937733d;
  static_assert(kInverse * 0x9e3779b97f4a7c15 == 1);
  std::vector<EngineHandle> handles(600);
  for (std::uint64_t hash = 0; hash < handles.size(); ++hash)
    handles[hash] = hash * kInverse ^ hash * kInverse >> 32U;
  expect_to_equal_a_map(handles, 400);
}

}  // namespace
}  // namespace baton::routing::trie
