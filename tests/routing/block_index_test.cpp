#include "block_index.h"

#include <algorithm>
#include <array>
#include <map>
#include <random>
#include <set>

#include <gtest/gtest.h>

#include "support/heap_bytes.h"
#include "support/index_events.h"

namespace baton::routing {
namespace {

constexpr std::size_t kRoomy = 1'000'000;

// A prompt, as the contents of its blocks.
using Contents = std::vector<std::uint64_t>;

Contents counting(std::uint64_t first, std::size_t blocks, Contents before = {}) {
  for (std::size_t i = 0; i < blocks; ++i) before.push_back(first + i);
  return before;
}

std::vector<BlockHash> hashes_of(const Contents& prompt, std::string_view salt = "") {
  std::vector<BlockHash> hashes;
  BlockHash hash = salt_hash(salt);
  for (const std::uint64_t content : prompt) hashes.push_back(hash = chain_hash(hash, content));
  return hashes;
}

// Stores a prompt from block `first` on. A block's handle is its hash plus `alias`.
BlocksStored store_of(const Contents& prompt, std::size_t first = 0, std::string_view salt = "",
                      std::uint64_t alias = 0) {
  const auto hashes = hashes_of(prompt, salt);
  BlocksStored event;
  if (!salt.empty()) event.salt = salt_hash(salt);
  if (first > 0) event.parent = hashes[first - 1] + alias;
  for (std::size_t i = first; i < prompt.size(); ++i)
    event.blocks.push_back({hashes[i] + alias, prompt[i]});
  return event;
}

// One cache, written to be plainly right.
class NaiveCache {
 public:
  static void apply(const GroupChanged& /*changed*/) { FAIL() << "its model is not hybrid"; }

  void apply(const BlocksStored& stored) {
    std::optional<BlockHash> parent = stored.salt.value_or(salt_hash(""));
    if (stored.parent) parent = hash_of(*stored.parent);
    for (const auto& [handle, content] : stored.blocks) {
      if (parent) blocks_.try_emplace(handle, chain_hash(*parent, content));
      add_copy(handle, stored);
      parent = hash_of(handle);
    }
    for (const EngineHandle handle : stored.by_handle) add_copy(handle, stored);
  }

  void apply(const BlocksRemoved& removed) {
    for (const EngineHandle handle : removed.handles) {
      if (!blocks_.contains(handle)) continue;
      auto& copies = blocks_.at(handle).copies;
      copies[removed.tier] = std::max(copies[removed.tier] - 1, 0);
      if (copies[Tier::gpu] + copies[Tier::host] == 0) blocks_.erase(handle);
    }
  }

  void apply(const CacheCleared&) { blocks_.clear(); }

  std::set<BlockHash> held(bool only_on_gpu) {
    std::set<BlockHash> hashes;
    for (auto& [handle, block] : blocks_) {
      if (!only_on_gpu || block.copies[Tier::gpu] > 0) hashes.insert(block.hash);
    }
    return hashes;
  }

  std::size_t size() const { return blocks_.size(); }
  std::uint64_t orphans() const { return orphans_; }

 private:
  struct Block {
    BlockHash hash;
    std::map<Tier, int> copies;
  };

  std::optional<BlockHash> hash_of(EngineHandle handle) const {
    return blocks_.contains(handle) ? std::optional(blocks_.at(handle).hash) : std::nullopt;
  }

  void add_copy(EngineHandle handle, const BlocksStored& stored) {
    if (!blocks_.contains(handle)) {
      ++orphans_;
      return;
    }
    int& copies = blocks_.at(handle).copies[stored.tier];
    copies = stored.counts_copies ? copies + 1 : 1;
  }

  std::map<EngineHandle, Block> blocks_;
  std::uint64_t orphans_ = 0;
};

std::uint32_t leading(std::span<const BlockHash> prompt, const std::set<BlockHash>& held) {
  std::uint32_t blocks = 0;
  while (blocks < prompt.size() && held.contains(prompt[blocks])) ++blocks;
  return blocks;
}

// Random events about a few prompts that branch from each other, so that they often collide.
class RandomEvents {
 public:
  explicit RandomEvents(std::uint32_t seed) : random_(seed) {
    prompts_.push_back(counting(0, 12));
    for (std::uint64_t i = 1; i < 6; ++i) {
      Contents head = prompts_[below(i)];
      head.resize(below(head.size() + 1));
      prompts_.push_back(counting(100 * i, 1 + below(8), head));
    }
  }

  std::size_t below(std::size_t bound) { return random_() % bound; }
  std::string_view salt() { return below(8) == 0 ? "salt" : ""; }

  Contents prompt() {
    Contents prompt = prompts_[below(prompts_.size())];
    if (below(2) == 0) prompt.resize(1 + below(prompt.size()));
    return prompt;
  }

  KvEvent event(bool counts_copies) {
    const Contents contents = prompt();
    const std::size_t first = below(2) == 0 ? 0 : below(contents.size());
    const std::string_view its_salt = salt();
    BlocksStored stored = store_of(contents, first, its_salt, below(5) == 0 ? 1 : 0);
    stored.tier = below(3) == 0 ? Tier::host : Tier::gpu;
    stored.counts_copies = counts_copies;
    std::vector<EngineHandle> handles;
    handles.reserve(stored.blocks.size());
    for (const auto& block : stored.blocks) handles.push_back(block.handle);

    const std::size_t kind = below(100);
    if (kind < 35) return stored;
    if (kind < 42)
      return BlocksStored{
          .tier = stored.tier, .counts_copies = counts_copies, .by_handle = handles};
    if (kind < 43) return CacheCleared{};
    if (kind < 60) std::ranges::reverse(handles);
    if (kind >= 85) {
      for (EngineHandle& handle : handles) handle = handles[below(handles.size())];
    }
    return BlocksRemoved{handles, stored.tier};
  }

 private:
  std::mt19937 random_;
  std::vector<Contents> prompts_;
};

// They lie in two whole groups of the holder sets and in one that is cut short.
constexpr std::array<CacheId, 6> kBusyCaches{0, 1, 31, 40, 64, 66};

TEST(BlockIndex, EqualsANaiveIndexUnderRandomEvents) {
  std::size_t tails = 0;
  std::size_t host_hits = 0;
  for (std::uint32_t seed = 0; seed < 40; ++seed) {
    RandomEvents traffic(seed);
    BlockIndex index;
    std::map<CacheId, NaiveCache> naive;
    for (const CacheId cache : kBusyCaches) index.reset(cache, kRoomy);
    Overlap overlap;
    for (int step = 0; step < 400; ++step) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", step " << step);
      const CacheId cache = kBusyCaches[traffic.below(1 + seed % kBusyCaches.size())];
      if (traffic.below(200) == 0) {
        index.reset(cache, kRoomy);
        naive[cache] = {};
      }
      const auto read_some = [&](CacheId id) {
        std::vector<KvEvent> events(1 + traffic.below(1 + seed % 5 * 2));
        for (KvEvent& event : events) {
          event = traffic.event(/*counts_copies=*/(id + seed) % 2 == 0);
          std::visit([&](const auto& change) { naive[id].apply(change); }, event);
        }
        index.follower(id)->read(events);
      };
      // Another cache's events may come between the steps, as they do on another thread.
      const CacheId rival = kBusyCaches[traffic.below(1 + seed % kBusyCaches.size())];
      read_some(cache);
      if (rival != cache) {
        read_some(rival);
        index.apply(rival);
      }
      index.apply(cache);
      index.follower(cache)->settle();
      index.follower(rival)->settle();
      ASSERT_EQ(index.stats(cache).blocks, naive[cache].size());
      ASSERT_EQ(index.stats(cache).orphans, naive[cache].orphans());

      const Contents contents = traffic.prompt();
      auto prompt = hashes_of(contents, traffic.salt());
      const BlockHash tail = prompt.back();
      prompt.pop_back();
      Overlap expected{std::vector<std::uint32_t>(67), std::vector<std::uint32_t>(67)};
      for (auto& [id, other] : naive) {
        const auto on_gpu = other.held(true);
        expected.on_gpu[id] = leading(prompt, on_gpu);
        expected.in_any_tier[id] = leading(prompt, other.held(false));
        if (expected.on_gpu[id] == prompt.size() && on_gpu.contains(tail))
          expected.hold_tail.push_back(id);
      }
      index.match(prompt, tail, overlap);
      ASSERT_EQ(overlap.on_gpu, expected.on_gpu);
      ASSERT_EQ(overlap.in_any_tier, expected.in_any_tier);
      ASSERT_EQ(overlap.hold_tail, expected.hold_tail);
      tails += overlap.hold_tail.size();
      host_hits += overlap.on_gpu != overlap.in_any_tier ? 1 : 0;
    }
  }
  EXPECT_GT(tails, 1000U);
  EXPECT_GT(host_hits, 1000U);
}

TEST(BlockIndex, AHeadThatALargeFleetSharesIsCreditedToEachHolder) {
  constexpr CacheId kCaches = 200;
  const Contents prompt = counting(0, 300);
  BlockIndex index;
  std::vector<std::uint32_t> expected(kCaches, 10);
  expected[40] = 0;
  expected[41] = 3;
  expected[100] = 300;
  for (CacheId cache = 0; cache < kCaches; ++cache) {
    index.reset(cache, kRoomy);
    apply_event(index, cache, store_of(counting(1000 + cache, 2, counting(0, expected[cache]))));
  }
  Overlap overlap;
  index.match(hashes_of(prompt), std::nullopt, overlap);
  EXPECT_EQ(overlap.on_gpu, expected);
  EXPECT_EQ(overlap.in_any_tier, expected);
}

class OneCache : public testing::Test {
 protected:
  OneCache() { index.reset(0, kRoomy); }

  std::size_t match(const Contents& prompt) const {
    Overlap overlap;
    index.match(hashes_of(prompt), std::nullopt, overlap);
    return overlap.on_gpu.at(0);
  }

  BlockIndex index;
};

TEST_F(OneCache, AVeryLongPromptStopsAtAHoleAndRecoversWhenItIsFilled) {
  const Contents prompt = counting(0, 5000);
  const auto handles = hashes_of(prompt);
  apply_event(index, 0, store_of(prompt));
  for (const auto& [first, end] : {std::pair{1023, 1024}, {1024, 1025}, {900, 3100}, {0, 4999}}) {
    apply_event(index, 0, BlocksRemoved{{handles.begin() + first, handles.begin() + end}});
    EXPECT_EQ(match(prompt), first);
    apply_event(index, 0, store_of(counting(0, end), first));
    EXPECT_EQ(match(prompt), 5000U);
  }
}

TEST_F(OneCache, ALongPromptThatComesPageByPageAndLosesItsEndInOneBatchIsKeptUpToThere) {
  const Contents prompt = counting(0, 3000);
  const BlocksStored whole = store_of(prompt);
  std::vector<KvEvent> events;
  events.reserve(whole.blocks.size());
  for (std::optional<EngineHandle> parent; const BlocksStored::Block& block : whole.blocks)
    events.emplace_back(
        BlocksStored{.parent = std::exchange(parent, block.handle), .blocks = {block}});
  const auto handles = hashes_of(prompt);
  events.emplace_back(BlocksRemoved{{handles.rbegin(), handles.rend() - 1000}});
  apply_events(index, 0, events);
  EXPECT_EQ(match(prompt), 1000U);
  apply_event(index, 0, store_of(prompt, 1000));
  EXPECT_EQ(match(prompt), 3000U);
}

TEST_F(OneCache, AChainWhoseSaltIsInDoubtIsLeftOutWithItsBranchesUntilItComesAgain) {
  const Contents prompt = counting(0, 6);
  const std::vector<KvEvent> events{store_of(prompt), store_of(counting(50, 2, counting(0, 3)), 3),
                                    BlocksRemoved{{hashes_of(prompt).back()}},
                                    store_of(counting(90, 2))};
  index.follower(0)->read(events);
  index.apply(0, [&](std::uint64_t opening, std::optional<BlockHash> /*shown*/) {
    return opening == prompt[0] ? std::nullopt : std::optional(salt_hash(""));
  });
  index.follower(0)->settle();
  EXPECT_EQ(index.stats(0).blocks, 2U);
  EXPECT_EQ(match(prompt), 0U);
  EXPECT_EQ(match(counting(90, 2)), 2U);
  apply_event(index, 0, store_of(prompt));
  EXPECT_EQ(match(prompt), 6U);
}

TEST_F(OneCache, OverflowingForgetsOldBranchesAndKeepsTheHeadOfNewOnes) {
  index.reset(0, 200);
  index.reset(1, 200);
  apply_event(index, 1, store_of(counting(0, 5)));
  const Contents head = counting(0, 20);
  apply_event(index, 0, store_of(head));
  for (std::uint64_t i = 1; i <= 100; ++i) {
    apply_event(index, 0, store_of(counting(100 * i, 10, head), 20));
    ASSERT_EQ(match(counting(100 * i, 10, head)), 30U) << i;
    ASSERT_LE(index.stats(0).blocks, 200U);
  }
  EXPECT_EQ(match(counting(5000, 10, head)), 20U);
  EXPECT_EQ(match(counting(9000, 10, head)), 30U);
  EXPECT_EQ(index.stats(1).blocks, 5U);
}

TEST_F(OneCache, APromptLongerThanTheBoundLosesItsEnd) {
  index.reset(0, 2000);
  apply_event(index, 0, store_of(counting(0, 5000)));
  EXPECT_GT(index.stats(0).blocks, 1500U);
  EXPECT_EQ(match(counting(0, 5000)), index.stats(0).blocks);
}

TEST_F(OneCache, BlocksLeftBehindLongHolesCountTowardsTheBound) {
  index.reset(0, 1000);
  for (std::uint64_t i = 0; i < 100; ++i) {
    const Contents prompt = counting(1000 * i, 500);
    auto handles = hashes_of(prompt);
    handles.pop_back();
    apply_event(index, 0, store_of(prompt));
    apply_event(index, 0, BlocksRemoved{handles});
  }
  EXPECT_LE(index.stats(0).blocks, 8U);
}

TEST(BlockIndex, StaysWithinASmallBoundUnderRandomEvents) {
  for (std::uint32_t seed = 0; seed < 24; ++seed) {
    RandomEvents traffic(seed);
    BlockIndex index;
    for (const CacheId cache : {0, 1}) index.reset(cache, seed);
    for (CacheId step = 0; step < 400; ++step) {
      apply_event(index, step % 2, traffic.event(/*counts_copies=*/true));
      ASSERT_LE(index.stats(step % 2).blocks, seed);
    }
  }
}

TEST_F(OneCache, TakesUnder100BytesABlockAndGivesThemBack) {
  constexpr std::size_t kPrompts = 10'000;
  constexpr std::size_t kLength = 8;
  const std::size_t before = heap_bytes();
  const auto fill = [&] {
    for (std::size_t i = 0; i < kPrompts; ++i)
      apply_event(index, 0, store_of(counting(i, kLength)));
  };
  fill();
  const std::size_t full = heap_bytes() - before;
  if (full == 0) GTEST_SKIP() << "a sanitizer has replaced the allocator";
  EXPECT_LT(full, 100 * kPrompts * kLength);

  for (std::size_t i = 100; i < kPrompts; ++i)
    apply_event(index, 0, BlocksRemoved{hashes_of(counting(i, kLength))});
  EXPECT_LT(heap_bytes(), before + full / 10);
  fill();
  index.reset(0, 0);
  EXPECT_LT(heap_bytes(), before + full / 100);
}

TEST(PromptBlocks, APromptThatIsExtendedHashesAsTheWholeDoes) {
  const std::vector<TokenId> ids{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13};
  const std::array<std::size_t, 2> sizes{3, 4};
  for (std::size_t length = 1; length <= ids.size(); ++length) {
    const auto all = std::span(ids).first(length);
    const PromptBlocks whole(all, "salt", sizes);
    for (std::size_t cut = 1; cut <= length; ++cut) {
      const PromptBlocks joined =
          PromptBlocks(all.first(cut), "salt", sizes).followed_by(all.subspan(cut));
      EXPECT_EQ(joined.tokens(), length);
      for (const std::size_t size : sizes) {
        EXPECT_TRUE(std::ranges::equal(joined.hashes(size), whole.hashes(size)));
        EXPECT_EQ(joined.tail(size), whole.tail(size));
        EXPECT_EQ(joined.opening(size), whole.opening(size));
      }
    }
  }
}

TEST(PromptBlocks, SharedSegmentsHashAsTheirIdsDoWhereverTheyLie) {
  std::mt19937 random(7);
  std::vector<PromptIds::Segment> segments;
  for (const std::size_t length : {1, 3, 4, 5, 16, 31, 32, 100}) {
    std::vector<TokenId> ids(length);
    for (TokenId& id : ids) id = static_cast<TokenId>(random() % 2);
    segments.push_back(std::make_shared<const IdSegment>(std::move(ids)));
  }
  const std::array<std::size_t, 2> sizes{4, 16};
  for (int round = 0; round < 200; ++round) {
    // Each round has its own copies, which begin with nothing kept.
    for (auto& segment : segments) segment = std::make_shared<const IdSegment>(segment->copy_ids());
    PromptIds ids;
    for (int turn = 0; turn < 8; ++turn) {
      ids.append(segments[random() % segments.size()]);
      if (random() % 4 == 0) ids.json();
      const std::string_view salt = random() % 4 == 0 ? "other" : "salt";
      const PromptBlocks shared(ids, salt, sizes);
      const PromptBlocks whole(ids.to_vector(), salt, sizes);
      for (const std::size_t size : sizes) {
        ASSERT_TRUE(std::ranges::equal(shared.hashes(size), whole.hashes(size)));
        ASSERT_EQ(shared.tail(size), whole.tail(size));
        ASSERT_EQ(shared.opening(size), whole.opening(size));
      }
    }
  }
}

}  // namespace
}  // namespace baton::routing
