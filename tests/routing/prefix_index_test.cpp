#include "prefix_index.h"

#include <gtest/gtest.h>

#include "stored.h"

namespace baton::routing {
namespace {

class Index : public testing::Test {
 protected:
  std::size_t match(const std::vector<TokenId>& prompt, std::string_view salt = "") const {
    return index.match(blocks_of(prompt, salt)->hashes(kBlock));
  }

  PrefixIndex index;
  std::vector<TokenId> tokens = count_from(0, 4 * kBlock + 3);
};

TEST_F(Index, MatchesWholeBlocksUpToTheFirstDifference) {
  index.apply(stored(tokens));
  EXPECT_EQ(match(tokens), 4U);
  tokens[2 * kBlock + 1] = 999;
  EXPECT_EQ(match(tokens), 2U);
}

TEST_F(Index, EqualTokensAtAnotherPlaceDoNotMatch) {
  index.apply(stored(tokens));
  EXPECT_EQ(match(count_from(kBlock, kBlock)), 0U);
}

TEST_F(Index, ASaltMatchesOnlyItself) {
  index.apply(stored(tokens, "a"));
  EXPECT_EQ(match(tokens, "a"), 4U);
  EXPECT_EQ(match(tokens, "b"), 0U);
  EXPECT_EQ(match(tokens), 0U);
}

TEST_F(Index, ExtendsAChainFromItsParentAndSkipsOrphans) {
  index.apply(stored(tokens, "", 2));
  EXPECT_EQ(index.size(), 0U);
  index.apply(stored(count_from(0, 2 * kBlock)));
  index.apply(stored(tokens, "", 2));
  EXPECT_EQ(match(tokens), 4U);
}

TEST_F(Index, StopsAtAHoleAndRecoversWhenItIsFilled) {
  const BlocksStored all = stored(tokens);
  index.apply(all);
  index.apply(all);
  index.apply(BlocksRemoved{{all.blocks[1].handle}});
  EXPECT_EQ(match(tokens), 1U);
  index.apply(stored(count_from(0, 2 * kBlock), "", 1));
  EXPECT_EQ(match(tokens), 4U);
  index.apply(CacheCleared{});
  EXPECT_EQ(match(tokens), 0U);
}

}  // namespace
}  // namespace baton::routing
