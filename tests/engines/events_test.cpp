#include "baton/engines/events.h"

#include <algorithm>
#include <numeric>
#include <random>

#include <gtest/gtest.h>

#include "baton/engines/adapter.h"

#include "block_index.h"
#include "support/index_events.h"
#include "wire.h"

namespace baton::engines {
namespace {

std::vector<TokenId> count_to(std::size_t length) {
  std::vector<TokenId> tokens(length);
  std::iota(tokens.begin(), tokens.end(), 0);
  return tokens;
}

// A worker's events, as the hits that an index of them shows.
class Listener {
 public:
  explicit Listener(std::size_t page_size, bool counts_copies = false)
      : block_size_(block_size_for(page_size)),
        published_(page_size, counts_copies),
        polled_(Adapter::named("trtllm").make_event_reader(page_size)) {
    for (const routing::CacheId rank : {0, 1}) index.reset(rank, 9999);
  }

  void publish(const Node& events) {
    const auto bytes = Node::to_msgpack(Node{1.5, events, 0});
    apply(*published_.read(std::string(bytes.begin(), bytes.end())));
  }

  void answer_poll(const Node& events) {
    const auto batches = polled_->read(events.dump());
    for (const EventBatch& batch : *batches) apply(batch);
  }

  // The most tokens on any rank's GPU.
  std::size_t hit(std::size_t length = 100, std::string_view salt = "") const {
    const routing::Overlap overlap = match(length, salt);
    return overlap.hold_tail.empty() ? std::ranges::max(overlap.on_gpu) * block_size_ : length - 1;
  }

  std::size_t hit_in_any_tier() const {
    return std::ranges::max(match(100, "").in_any_tier) * block_size_;
  }

  routing::BlockIndex index;
  std::size_t unreadable = 0;
  std::size_t misfits = 0;

 private:
  routing::Overlap match(std::size_t length, std::string_view salt) const {
    const routing::PromptBlocks prompt(count_to(length), salt, std::vector{block_size_});
    routing::Overlap overlap;
    index.match(prompt.reusable(block_size_), prompt.tail(block_size_), overlap);
    return overlap;
  }

  void apply(const EventBatch& batch) {
    unreadable += batch.unreadable;
    misfits += batch.misfits;
    routing::apply_events(index, batch.rank, batch.events);
  }

  std::size_t block_size_;
  PublishedEvents published_;
  std::unique_ptr<PolledEvents> polled_;
};

Node list_of(const Node& only) {
  return Node::array({only});
}

Node stored(const Node& hashes, Node more = Node::object()) {
  more.emplace("type", "BlockStored");
  more.emplace("block_hashes", hashes);
  more.emplace("token_ids", count_to(16 * hashes.size()));
  return more;
}

Node removed(const Node& hash, Node more = Node::object()) {
  more.update({{"type", "BlockRemoved"}, {"block_hashes", list_of(hash)}});
  return more;
}

TEST(PublishedEvents, EveryKindOfHashNamesItsBlock) {
  const auto digest = [](std::uint8_t byte) { return Node::binary(std::vector(32, byte)); };
  for (const Node& hashes : {Node{-1, -2}, Node{~0ULL, 0}, Node::array({digest(1), digest(2)})}) {
    Listener listener(16);
    listener.publish(list_of(stored(hashes)));
    EXPECT_EQ(listener.hit(), 32U);
    listener.publish(list_of(Node{"BlockRemoved", list_of(hashes[1])}));
    EXPECT_EQ(listener.hit(), 16U);
  }
}

TEST(PublishedEvents, TheSaltIsFoundWhereverAnEnginePutsIt) {
  const Node tokens = count_to(32);
  const Node keys = Node::parse(R"([["s"], null])");
  const Node adapter_keys = Node::parse(R"([["lora", "s"], ["lora"]])");
  for (const Node& event :
       {stored({1, 2}, {{"cache_salt", "s"}, {"a_new_key", 1}}),
        stored({1, 2}, {{"extra_keys", keys}}),
        stored({1, 2}, {{"extra_keys", adapter_keys}, {"lora_name", "lora"}}),
        Node{"BlockStored", {1, 2}, nullptr, tokens, 16, nullptr, "GPU", {{"cache_salt", "s"}}},
        Node{"BlockStored",
             {1, 2},
             nullptr,
             tokens,
             16,
             nullptr,
             "GPU",
             nullptr,
             keys,
             0,
             "full_attention"}}) {
    Listener listener(16);
    listener.publish(list_of(event));
    EXPECT_EQ(listener.hit(100, "s"), 32U) << event;
    EXPECT_EQ(listener.hit(), 0U) << event;
  }
}

TEST(PublishedEvents, AnAdaptersOrAnImagesBlocksAreNotTheBaseModels) {
  Listener listener(16);
  listener.publish(list_of(stored({1, 2}, {{"lora_name", "lora"}})));
  EXPECT_EQ(listener.hit(), 0U);
  listener.publish(
      list_of(stored({3, 4}, {{"extra_keys", Node::parse(R"([null, [["image", 0]]])")}})));
  EXPECT_EQ(listener.hit(), 16U);
}

TEST(PublishedEvents, OtherGroupsAndTiersNeitherMakeNorEraseAMatch) {
  Listener listener(16);
  listener.publish({stored({1, 2, 3}, {{"group_idx", 0}, {"kv_cache_spec_kind", "unknown"}}),
                    stored({1, 2}, {{"group_idx", 1}, {"kv_cache_spec_kind", "full_attention"}}),
                    stored({1, 2, 3}, {{"medium", "CPU"}}), removed(1, {{"group_idx", 0}}),
                    removed(1, {{"medium", "CPU_PINNED"}}), removed(1, {{"ownership", "store"}})});
  EXPECT_EQ(listener.hit(), 32U);
}

Node full_group(const Node& hashes) {
  return stored(hashes, {{"group_idx", 9}, {"kv_cache_spec_kind", "full_attention"}});
}

// Such an event lists only the hashes that are kept, with the tokens of the whole range.
Node other_group(int group, std::string_view kind, const std::vector<int>& hashes, int window = 0,
                 int block_size = 16) {
  return stored(hashes, {{"group_idx", group},
                         {"kv_cache_spec_kind", kind},
                         {"block_size", block_size},
                         {"kv_cache_spec_sliding_window", window},
                         {"token_ids", count_to(96)}});
}

TEST(HybridEvents, AHitEndsWhereTheWholeWindowIsKept) {
  Listener listener(16);
  listener.publish({other_group(0, "sliding_window", {5, 6}, 33), full_group({1, 2, 3, 4, 5, 6})});
  EXPECT_EQ(listener.hit(100), 96U);
  EXPECT_EQ(listener.hit(90), 0U);
  listener.publish(list_of(other_group(0, "sliding_window", {2, 3}, 33)));
  EXPECT_EQ(listener.hit(90), 48U);
  listener.publish(list_of(removed(5, {{"group_idx", 0}})));
  EXPECT_EQ(listener.hit(100), 48U);
  // A prompt that is shorter than the window needs only its own blocks.
  listener.publish(list_of(other_group(0, "sliding_window", {1}, 33)));
  EXPECT_EQ(listener.hit(20), 16U);
  EXPECT_EQ(listener.unreadable, 0U);
}

TEST(HybridEvents, EveryGroupMustHoldTheSamePlace) {
  Listener listener(16);
  listener.publish({full_group({1, 2, 3, 4, 5, 6}), other_group(0, "mamba", {2, 5}),
                    other_group(1, "mamba", {})});
  EXPECT_EQ(listener.hit(), 0U);
  listener.publish({other_group(1, "mamba", {2, 4}), other_group(1, "mamba", {2})});
  EXPECT_EQ(listener.hit(), 32U);
  for (const std::size_t left : {32, 0}) {
    listener.publish(list_of(removed(2, {{"group_idx", 1}})));
    EXPECT_EQ(listener.hit(), left);
  }
}

TEST(HybridEvents, AGroupMayHaveLargerBlocks) {
  Listener listener(16);
  listener.publish({full_group({1, 2, 3, 4, 5}), other_group(0, "sliding_window", {2, 4}, 65, 32)});
  EXPECT_EQ(listener.hit(), 64U);
}

TEST(HybridEvents, APartOfAPageIsNoMisfit) {
  Listener listener(16);
  listener.publish(
      {stored({1, 2}), stored(list_of(3), {{"token_ids", count_to(4)}, {"block_size", 4}})});
  EXPECT_EQ(listener.hit(), 32U);
  EXPECT_EQ(listener.unreadable, 0U);
}

TEST(HybridEvents, WhereCheckpointsAreHiddenEndsAndBranchesCountFullyAndTheRestByHalf) {
  Listener listener(16);
  listener.index.reset(0, 9999, /*guesses_checkpoints=*/true);
  listener.publish(list_of(stored({1, 2, 3, 4, 5, 6})));
  EXPECT_EQ(listener.hit(100), 96U);
  EXPECT_EQ(listener.hit(70), 32U);
  listener.publish(list_of(stored(list_of(7), {{"parent_block_hash", 4}})));
  EXPECT_EQ(listener.hit(70), 64U);
}

TEST(PublishedEvents, AnOffloadedBlockStaysAHostHitUntilTheHostDropsIt) {
  const Node no_tokens{{"medium", "CPU"}, {"token_ids", Node::array()}};
  for (const Node& more : {Node{{"medium", "CPU_PINNED"}}, Node{{"medium", "CPU"}}, no_tokens}) {
    Listener listener(16);
    listener.publish(
        {stored({1, 2, 3}), stored({1, 2}, more), removed(3, more), removed(3), removed(2)});
    EXPECT_EQ(listener.hit(), 16U) << more;
    EXPECT_EQ(listener.hit_in_any_tier(), 32U) << more;
    listener.publish(list_of(removed(2, {{"medium", more["medium"]}})));
    EXPECT_EQ(listener.hit_in_any_tier(), 16U) << more;
  }
}

TEST(PublishedEvents, DisksSharedStoresAndAConnectorsOwnChunksAreLeftOut) {
  Listener listener(16);
  listener.publish({stored({1, 2}, {{"medium", "DISK"}}),
                    stored({1, 2}, {{"medium", "CPU"}, {"ownership", "store"}}),
                    stored({1, 2}, {{"medium", "CPU"}, {"locality", "REMOTE"}}),
                    stored(list_of(1), {{"medium", "CPU"}, {"token_ids", count_to(64)}})});
  EXPECT_EQ(listener.hit_in_any_tier(), 0U);
  EXPECT_EQ(listener.unreadable, 0U);
}

TEST(PublishedEvents, AnOffloadOfNoStatedKindDoesNotChooseTheGroup) {
  Listener listener(16);
  listener.publish(
      {stored({1, 2}, {{"group_idx", 0}, {"medium", "CPU"}, {"token_ids", Node::array()}}),
       stored({1, 2}, {{"group_idx", 1}, {"kv_cache_spec_kind", "full_attention"}})});
  EXPECT_EQ(listener.hit(), 32U);
}

TEST(PublishedEvents, SkipsWhatItCannotUseAndKeepsTheRest) {
  Listener listener(16);
  listener.publish(
      {list_of("Novelty"), 7, stored(list_of(9), {{"token_ids", {1, 2}}}), stored({1, 2})});
  EXPECT_EQ(listener.unreadable, 3U);
  EXPECT_EQ(listener.misfits, 1U);
  EXPECT_EQ(listener.hit(), 32U);
  EXPECT_FALSE(PublishedEvents(16).read("\xc1"));
}

// The pages [begin, end) of the counting prompt. A page's hash is its number.
Node stored_pages(std::size_t begin, std::size_t end, std::size_t page_size, bool in_pairs) {
  Node event{{"type", "BlockStored"}, {"cache_salt", "s"}};
  if (begin > 0) event["parent_block_hash"] = begin - 1;
  for (std::size_t page = begin; page < end; ++page) event["block_hashes"].push_back(page);
  for (std::size_t token = begin * page_size; token < end * page_size; ++token)
    event["token_ids"].push_back(in_pairs ? Node{token, token + 1} : Node(token));
  return event;
}

TEST(PublishedEvents, SmallPagesAndEaglesPairsMatchHoweverTheEventsAreCut) {
  std::mt19937 random(4);
  for (int round = 0; round < 200; ++round) {
    const std::size_t page_size = std::array{1, 2, 5, 8, 16}.at(round % 5);
    const std::size_t block_size = block_size_for(page_size);
    Listener listener(page_size);
    std::size_t pages = 0;
    for (int step = 0; step < 12; ++step) {
      const std::size_t count = 1 + random() % 20;
      if (random() % 3 > 0) {
        listener.publish(list_of(stored_pages(pages, pages + count, page_size, round % 2 == 0)));
        pages += count;
      } else {
        for (std::size_t left = std::min(count, pages); left > 0; --left)
          listener.publish(list_of(removed(--pages)));
      }
      ASSERT_EQ(listener.hit(5000, "s"), pages * page_size / block_size * block_size) << round;
    }
  }
}

TEST(PublishedEvents, ARepeatedStoreNeedsItsOwnRemovalOnlyWhereCopiesAreCounted) {
  for (const std::size_t page_size : {8, 16}) {
    for (const bool counts_copies : {false, true}) {
      const std::size_t pages = 16 / page_size;
      const Node store = stored_pages(0, pages, page_size, false);
      Listener listener(page_size, counts_copies);
      listener.publish(
          {store, store, removed(pages - 1), stored_pages(pages, 2 * pages, page_size, false)});
      EXPECT_EQ(listener.hit(100, "s"), counts_copies ? 32U : 0U) << page_size;
      EXPECT_EQ(listener.index.stats(0).orphans, counts_copies ? 0U : 1U) << page_size;
      listener.publish(list_of(removed(pages - 1)));
      EXPECT_EQ(listener.hit(100, "s"), 0U) << page_size;
    }
  }
}

TEST(PublishedEvents, ABlockOfSmallPagesComesBackFromTheHostInTheMiddle) {
  Node offload = stored_pages(0, 8, 4, false);
  offload.update({{"medium", "CPU"}, {"token_ids", Node::array()}});
  Listener listener(4);
  listener.publish({stored_pages(0, 8, 4, false), offload, removed(7), removed(6), removed(5)});
  EXPECT_EQ(listener.hit(100, "s"), 16U);
  listener.publish(list_of(stored_pages(7, 12, 4, false)));
  EXPECT_EQ(listener.hit(100, "s"), 48U);
  EXPECT_EQ(listener.index.stats(0).orphans, 0U);
}

Node polled(int id, Node data, int window = 4096, int rank = 0) {
  return {{"event_id", id},
          {"window_size", window},
          {"attention_dp_rank", rank},
          {"data", std::move(data)}};
}

// The first `length` tokens of the counting prompt. A block's hash is its number, in hex or not.
Node polled_store(std::size_t length, bool in_hex = false) {
  Node blocks;
  for (std::size_t token = 0; token < length; ++token) {
    Node& block = blocks[token / 32];
    block["block_hash"] = in_hex ? Node(fmt::format("{:064x}", token / 32)) : Node(token / 32);
    block["tokens"].push_back({{"token_id", token}});
  }
  return {{"type", "stored"}, {"parent_hash", nullptr}, {"blocks", blocks}};
}

TEST(PolledEvents, OnlyTheLargestWindowCountsAndANewPriorityIsNoRemoval) {
  const Node removal{{"type", "removed"}, {"block_hashes", list_of(1)}};
  Listener listener(32);
  listener.answer_poll({polled(0, polled_store(96), 128), polled(1, polled_store(64)),
                        polled(2, removal, 128),
                        polled(3, {{"type", "updated"}, {"block_hash", 0}})});
  EXPECT_EQ(listener.hit(), 64U);
  listener.answer_poll(list_of(polled(4, removal)));
  EXPECT_EQ(listener.hit(), 32U);
  EXPECT_EQ(listener.unreadable, 0U);
}

TEST(PolledEvents, ABlockMovesBetweenLevelsAndIsRemovedFromEither) {
  const auto move = [](int block, int from, int to) {
    return Node{{"type", "updated"},
                {"block_hash", block},
                {"cache_level", {{"old_value", from}, {"new_value", to}}}};
  };
  Node store = polled_store(96);
  store["blocks"][2]["cache_level"] = 1;
  Listener listener(32);
  listener.answer_poll(list_of(polled(0, store)));
  EXPECT_EQ(listener.hit(), 64U);
  listener.answer_poll(list_of(polled(1, move(1, 0, 1))));
  EXPECT_EQ(listener.hit(), 32U);
  EXPECT_EQ(listener.hit_in_any_tier(), 96U);
  listener.answer_poll(
      {polled(2, move(1, 1, 0)), polled(3, {{"type", "removed"}, {"block_hashes", list_of(2)}})});
  EXPECT_EQ(listener.hit(), 64U);
  EXPECT_EQ(listener.hit_in_any_tier(), 64U);
}

TEST(PolledEvents, LargerAndSmallerPagesAreCountedAsAnotherSize) {
  for (const std::size_t page_size : {16, 64}) {
    Listener listener(page_size);
    listener.answer_poll({polled(0, polled_store(64)), polled(1, {{"type", "novelty"}})});
    EXPECT_EQ(listener.unreadable, 2U);
    EXPECT_EQ(listener.misfits, 1U);
  }
}

TEST(PolledEvents, AGapOrARestartDropsThatRankAlone) {
  const Node update{{"type", "updated"}};
  for (const int next_id : {0, 7}) {
    Listener listener(32);
    listener.answer_poll({polled(5, polled_store(64, true)), polled(0, polled_store(32), 4096, 1)});
    EXPECT_EQ(listener.hit(), 64U);
    listener.answer_poll(list_of(polled(next_id, update)));
    EXPECT_EQ(listener.hit(), 32U);
  }
}

TEST(PolledEvents, AShortBlockCountsItsRealLength) {
  Listener listener(32);
  listener.answer_poll(list_of(polled(0, polled_store(39))));
  EXPECT_EQ(listener.hit(40), 39U);
  EXPECT_EQ(listener.hit(100), 32U);
}

}  // namespace
}  // namespace baton::engines
