#include "baton/engines/events.h"

#include <numeric>
#include <random>

#include <gtest/gtest.h>

#include "baton/routing/router.h"

#include "wire.h"

namespace baton::engines {
namespace {

std::vector<TokenId> count_to(std::size_t length) {
  std::vector<TokenId> tokens(length);
  std::iota(tokens.begin(), tokens.end(), 0);
  return tokens;
}

// A worker's events, as the hits that they lead a router to predict.
class Listener {
 public:
  explicit Listener(std::size_t page_size)
      : block_size_(block_size_for(page_size)), published_(page_size), polled_(page_size) {
    router_.set_up(0, {.pinnable = false,
                       .block_size = block_size_,
                       .max_prompt_tokens = 9999,
                       .context_tokens = 9999});
  }

  void publish(const Node& events) {
    const auto bytes = Node::to_msgpack(Node{1.5, events, 0});
    apply(*published_.read(std::string(bytes.begin(), bytes.end())));
  }

  void answer_poll(const Node& events) {
    const auto batches = polled_.read(events.dump());
    for (const EventBatch& batch : *batches) apply(batch);
  }

  std::size_t hit(std::size_t length = 100, std::string_view salt = "") {
    now_ += std::chrono::hours(1);
    const auto prompt =
        std::make_shared<routing::PromptBlocks>(count_to(length), salt, std::vector{block_size_});
    return router_.route({prompt}, now_)->predicted_hit;
  }

  std::size_t unreadable = 0;

 private:
  void apply(const EventBatch& batch) {
    unreadable += batch.unreadable;
    router_.apply(0, batch.rank, batch.events);
  }

  std::size_t block_size_;
  PublishedEvents published_;
  PolledEvents polled_;
  routing::Router router_{{}, 1};
  TimePoint now_;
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
  listener.publish({stored({1, 2, 3}, {{"group_idx", 0}, {"kv_cache_spec_kind", "sliding_window"}}),
                    stored({1, 2}, {{"group_idx", 1}, {"kv_cache_spec_kind", "full_attention"}}),
                    stored({1, 2, 3}, {{"medium", "CPU"}}), removed(1, {{"group_idx", 0}}),
                    removed(1, {{"medium", "CPU_PINNED"}}), removed(1, {{"ownership", "store"}})});
  EXPECT_EQ(listener.hit(), 32U);
}

TEST(PublishedEvents, SkipsWhatItCannotUseAndKeepsTheRest) {
  Listener listener(16);
  listener.publish(
      {list_of("Novelty"), 7, stored(list_of(9), {{"token_ids", {1, 2}}}), stored({1, 2})});
  EXPECT_EQ(listener.unreadable, 3U);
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

TEST(PolledEvents, OnlyTheLargestWindowCountsAndOffloadingIsNoRemoval) {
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
