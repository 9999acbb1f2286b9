#include "baton/engines/sglang.h"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

namespace baton::engines::sglang {
namespace {

using Node = nlohmann::json;

Node body_of(const LegRequest& leg) {
  return Node::parse(write_body_start(leg) + "[1,2]" + std::string(kBodyEnd));
}

TEST(SglangRequest, CarriesRanksRoomAndSalt) {
  const generation::Sampling sampling{.max_tokens = 64, .seed = -5, .logit_bias = {{9, -1.5}}};
  const std::optional<Rendezvous> rendezvous({"10.0.0.1", 8998, 3, (1ULL << 62) + 3});
  const Node body = body_of({"id", sampling, "a\"b", 0, rendezvous});
  EXPECT_EQ(body["routed_dp_rank"], 0);
  EXPECT_EQ(body["disagg_prefill_dp_rank"], 3);
  EXPECT_EQ(body["bootstrap_room"], (1ULL << 62) + 3);
  EXPECT_EQ(body["cache_salt"], "a\"b");
  EXPECT_EQ(body["input_ids"], Node({1, 2}));
  EXPECT_EQ(body["sampling_params"]["max_new_tokens"], 64);
  EXPECT_EQ(body["sampling_params"]["sampling_seed"], -5);
  EXPECT_EQ(body["sampling_params"]["logit_bias"]["9"], -1.5);
}

TEST(SglangRequest, SendsNoRankWhereNoneWasChosen) {
  const Node body = body_of({"id", {}, "", std::nullopt, std::nullopt});
  for (const char* key :
       {"routed_dp_rank", "disagg_prefill_dp_rank", "bootstrap_room", "cache_salt"}) {
    EXPECT_FALSE(body.contains(key)) << key;
  }
  EXPECT_FALSE(body["sampling_params"].contains("top_k"));
}

TEST(SglangRequest, ARoomIsPositiveAndImpliesThePrefillRank) {
  for (const std::uint64_t random : {0ULL, 1ULL, 1ULL << 62, ~0ULL}) {
    for (const std::size_t ranks : {1, 3, 16}) {
      const std::uint64_t room = choose_room(random, ranks - 1, ranks);
      EXPECT_GT(static_cast<std::int64_t>(room), 0);
      EXPECT_EQ(room % ranks, ranks - 1);
    }
  }
}

std::string frame(const Node& ids, int total, const Node& finish = nullptr, int prompt = 3) {
  const Node meta{{"finish_reason", finish},
                  {"prompt_tokens", prompt},
                  {"completion_tokens", total},
                  {"cached_tokens", 2}};
  return Node{{"output_ids", ids}, {"meta_info", meta}}.dump();
}

TEST(SglangReply, CumulativeAndIncrementalFramesGiveTheSameTokens) {
  for (const Node& second : {Node{5, 6, 7}, Node{6, 7}}) {
    FrameReader reader(3);
    EXPECT_EQ(reader.read(frame({5}, 1))->new_tokens, std::vector<TokenId>{5});
    const auto last = reader.read(frame(second, 3, {{"type", "stop"}, {"matched", 7}}));
    EXPECT_EQ(last->new_tokens, (std::vector<TokenId>{6, 7}));
    EXPECT_EQ(last->finish, generation::FinishReason::stop);
    EXPECT_EQ(last->cached_tokens, 2U);
  }
}

TEST(SglangReply, FailuresInsideA200StreamAreErrors) {
  const std::vector<std::pair<std::string, ErrorKind>> cases{
      {R"({"error":{"message":"bad rank","code":400}})", ErrorKind::invalid},
      {frame({5}, 1, {{"type", "abort"}, {"status_code", 503}}), ErrorKind::unavailable},
      {frame({5}, 1, {{"type", "abort"}, {"status_code", nullptr}}), ErrorKind::upstream},
      {frame({5}, 1, {{"type", "stop"}, {"matched", "NaN happened"}}), ErrorKind::upstream},
      {frame({5}, 1, {{"type", "length"}}, 1), ErrorKind::upstream},
      {frame({5}, 2), ErrorKind::upstream},
      {frame({-1}, 1), ErrorKind::upstream},
      {"[DONE]", ErrorKind::upstream},
      {"{", ErrorKind::upstream}};
  for (const auto& [data, kind] : cases) {
    const auto result = FrameReader(3).read(data);
    ASSERT_FALSE(result) << data;
    EXPECT_EQ(result.error().kind, kind) << data;
  }
}

TEST(SglangReply, ReadsBothShapesOfRefusal) {
  EXPECT_EQ(read_refusal(400, R"({"error":{"message":"a"}})").message, "a");
  EXPECT_EQ(read_refusal(503, R"({"object":"error","message":"b"})").message, "b");
  EXPECT_EQ(read_refusal(500, "<html>").message, "HTTP status 500");
}

TEST(SglangFacts, ReadsRanksLimitsAndEventPorts) {
  const auto facts = read_facts(R"({
    "disaggregation_mode": "prefill", "dp_size": 4, "page_size": 64, "context_length": null,
    "max_req_input_len": 8186, "disaggregation_bootstrap_port": 9000,
    "kv_events": {"endpoint_port_base": 5557, "block_size": 128},
    "kv_events_config": "{\"replay_endpoint\": \"tcp://*:5657\"}"})");
  EXPECT_EQ(facts->role, Role::prefill);
  EXPECT_EQ(facts->ranks, 4U);
  EXPECT_EQ(facts->max_prompt_tokens, 8185U);
  EXPECT_EQ(facts->context_tokens, std::nullopt);
  EXPECT_EQ(facts->bootstrap_port, 9000);
  EXPECT_EQ(facts->block_size, 128U);
  EXPECT_EQ(facts->events_port, 5557);
  EXPECT_EQ(facts->replay_port, 5657);
}

TEST(SglangFacts, RefusesAWorkerThatTruncates) {
  const auto facts = read_facts(R"({"max_req_input_len": 9, "allow_auto_truncate": true})");
  EXPECT_TRUE(facts.error().message.contains("--allow-auto-truncate"));
}

EventBatch decode(const char* events) {
  const auto bytes = Node::to_msgpack(Node{1.5, Node::parse(events), 0});
  return *read_events(std::string(bytes.begin(), bytes.end()), 2);
}

TEST(SglangEvents, ListsAndMapsMeanTheSame) {
  const EventBatch batch = decode(R"([
    ["BlockStored", [-1, 5], 4, [1, 2, 3, 4], 2, null, "GPU", {"cache_salt": "s"}],
    {"type": "BlockStored", "block_hashes": [-1, 5], "parent_block_hash": 4,
     "token_ids": [1, 2, 3, 4], "block_size": 2, "cache_salt": "s", "new_field": 1}])");
  ASSERT_EQ(batch.events.size(), 2U);
  for (const routing::KvEvent& event : batch.events) {
    const auto& stored = std::get<routing::BlocksStored>(event);
    EXPECT_EQ(stored.parent, 4U);
    EXPECT_EQ(stored.salt, routing::salt_hash("s"));
    EXPECT_EQ(stored.blocks.at(0).handle, ~0ULL);
    EXPECT_EQ(stored.blocks.at(1).content, routing::content_hash(std::vector{3, 4}));
  }
}

TEST(SglangEvents, SkipsWhatItCannotUseAndKeepsTheRest) {
  const EventBatch batch = decode(R"([
    ["Novelty"], 7, ["BlockStored", [1], null, [1, 2, 3], 3], ["BlockRemoved", [1], "CPU_PINNED"],
    ["BlockRemoved", [1]], ["AllBlocksCleared"]])");
  EXPECT_EQ(batch.unreadable, 3U);
  EXPECT_EQ(batch.events.size(), 2U);
  EXPECT_FALSE(read_events("\xc1", 2));
}

}  // namespace
}  // namespace baton::engines::sglang
