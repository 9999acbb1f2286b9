#include <gtest/gtest.h>

#include "wire.h"

namespace baton::engines {
namespace {

TEST(SglangRequest, SendsNoRankWhereNoneWasChosen) {
  const Node body = Wire("sglang").body();
  for (const char* key :
       {"routed_dp_rank", "disagg_prefill_dp_rank", "bootstrap_room", "cache_salt", "priority"}) {
    EXPECT_FALSE(body.contains(key)) << key;
  }
  EXPECT_EQ(body["sampling_params"]["top_k"], -1);
  EXPECT_FALSE(body["sampling_params"].contains("sampling_seed"));
}

TEST(SglangRequest, ARoomIsPositiveAndImpliesThePrefillRank) {
  Wire wire("sglang");
  wire.leg.role = Role::decode;
  for (const std::uint64_t random : {0ULL, 1ULL, 1ULL << 62, ~0ULL}) {
    for (const std::size_t ranks : {1, 3, 16}) {
      wire.attempt.random = random;
      wire.attempt.prefill_rank = ranks - 1;
      wire.facts.ranks = ranks;
      const std::uint64_t room = wire.body()["bootstrap_room"];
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
  const Wire wire("sglang");
  // The last pair is cumulative, with a list that runs ahead of its count.
  const std::vector<std::pair<Node, Node>> streams{
      {{5}, {5, 6, 7}}, {{5}, {6, 7}}, {{5, 6}, {5, 6, 7}}};
  for (const auto& [first, second] : streams) {
    const auto reader = wire.reader();
    EXPECT_EQ(reader->read(frame(first, 1))->output.tokens, engines::Output::Tokens{5});
    const auto last = reader->read(frame(second, 3, {{"type", "stop"}, {"matched", 7}}));
    EXPECT_EQ(last->output.tokens, (engines::Output::Tokens{6, 7}));
    EXPECT_EQ(last->finish, generation::FinishReason::stop);
    EXPECT_EQ(last->cached_tokens, 2U);
  }
}

TEST(SglangReply, SkippingWhatWasSeenLosesNoToken) {
  const Wire wire("sglang");
  // The list and the count of each frame. One brings nothing, and one runs ahead.
  const std::vector<std::pair<const char*, int>> frames{{"5", 1},
                                                        {"5,6", 2},
                                                        {"5,6", 2},
                                                        {"5,6,70,8,900", 4},
                                                        {"5,6,70,8,900", 5},
                                                        {"5, 6, 70, 8, 900, 1", 6}};
  for (
      const char* layout :
      {R"({{"text":"a,\"output_ids\":[1]","output_ids":[{0}],"meta_info":{{"completion_tokens":{1}}}}})",
       R"({{"text":"a","meta_info":{{"completion_tokens":{1}}},"output_ids":[{0}]}})"}) {
    const auto reader = wire.reader();
    std::vector<TokenId> tokens;
    for (const auto& [ids, total] : frames) {
      const auto read = reader->read(fmt::format(fmt::runtime(layout), ids, total));
      ASSERT_TRUE(read) << layout << ids;
      std::ranges::copy(read->output.tokens, std::back_inserter(tokens));
    }
    EXPECT_EQ(tokens, (std::vector<TokenId>{5, 6, 70, 8, 900, 1})) << layout;
  }
}

TEST(SglangReply, FailuresInsideA200StreamAreErrors) {
  const Wire wire("sglang");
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
    const auto result = wire.reader()->read(data);
    ASSERT_FALSE(result) << data;
    EXPECT_EQ(result.error().kind, kind) << data;
  }
}

TEST(Refusal, IsReadInEveryShape) {
  EXPECT_EQ(read_refusal(400, R"({"error":{"message":"a"}})").message, "a");
  EXPECT_EQ(read_refusal(503, R"({"object":"error","message":"b"})").message, "b");
  EXPECT_EQ(read_refusal(400, R"({"error":"c"})").message, "c");
  EXPECT_EQ(read_refusal(500, "<html>").message, "HTTP status 500");
  EXPECT_EQ(read_refusal(401, "{}").kind, ErrorKind::upstream);
}

WorkerFacts facts_of(Node info) {
  if (!info.contains("max_req_input_len")) info["max_req_input_len"] = 8186;
  return Adapter::named("sglang").read_facts({{"/server_info", {200, info.dump()}}}, {}, "");
}

TEST(SglangFacts, ReadsRanksLimitsAndEventPorts) {
  const WorkerFacts facts = facts_of(Node::parse(R"({
    "disaggregation_mode": "prefill", "dp_size": 2, "attn_dp_size": 2, "page_size": 64,
    "disaggregation_bootstrap_port": 9000,
    "kv_events": {"endpoint_port_base": 5557, "block_size": 128},
    "kv_events_config": "{\"replay_endpoint\": \"tcp://*:5657\"}"})"));
  EXPECT_EQ(facts.role, Role::prefill);
  EXPECT_EQ(facts.ranks, 4U);
  EXPECT_EQ(facts.max_prompt_tokens, 8185U);
  EXPECT_EQ(facts.context_tokens, 8192U);
  EXPECT_EQ(facts.dialect.bootstrap_port, 9000);
  EXPECT_EQ(facts.event_page_size, 128U);
  EXPECT_EQ(facts.event_ports.at(3), (EventPorts{5560, 5660}));
}

TEST(SglangFacts, LeavesEaglesReserveFree) {
  Node info{{"speculative_algorithm", "EAGLE3"},
            {"speculative_eagle_topk", 4},
            {"speculative_num_steps", 3},
            {"speculative_num_draft_tokens", 8}};
  EXPECT_EQ(facts_of(info).context_tokens, 8192U - 12);
  info.update({{"max_req_len", 8192}, {"max_req_input_len", 8186 - 12}});
  EXPECT_EQ(facts_of(info).context_tokens, 8192U - 12);
  EXPECT_EQ(facts_of(info).max_prompt_tokens, 8186U - 12);
}

TEST(SglangFacts, RefusesARustFrontEndOnlyWithSeveralRanks) {
  EXPECT_EQ(facts_of({{"frontend", "rust"}}).ranks, 1U);
  EXPECT_EQ(facts_of({{"frontend", "python"}, {"dp_size", 2}}).ranks, 2U);
  const auto facts = catching([] { return facts_of({{"frontend", "rust"}, {"dp_size", 2}}); });
  EXPECT_TRUE(facts.error().message.contains("SGLANG_RUST_SERVER"));
}

TEST(SglangFacts, CountsOnOurIdsForAChatOnlyWithThePythonFrontEndOfARecentRelease) {
  EXPECT_EQ(facts_of({{"version", "1.0.1"}}).dialect.id_use, IdUse::always);
  EXPECT_EQ(facts_of({{"version", "0.5.18"}}).dialect.id_use, IdUse::unknown);
  EXPECT_EQ(facts_of({{"version", "1.0.1"}, {"frontend", "rust"}}).dialect.id_use, IdUse::unknown);
}

TEST(SglangFacts, KnowsAHybridModel) {
  const auto with_window = [](const Node& tokens) {
    return Node{
        {"internal_states", Node::array({{{"memory_usage", {{"token_capacity_swa", tokens}}}}})}};
  };
  EXPECT_FALSE(facts_of(with_window(nullptr)).hides_checkpoints);
  EXPECT_TRUE(facts_of(with_window(4096)).hides_checkpoints);
  EXPECT_TRUE(facts_of({{"uses_mamba_radix_cache", true}}).hides_checkpoints);
}

TEST(SglangFacts, WarnsOfRanksOnOtherNodesUntilTheirHostsAreGiven) {
  Node info{{"max_req_input_len", 99},
            {"nnodes", 2},
            {"dp_size", 4},
            {"kv_events", {{"endpoint_port_base", 5557}}}};
  EXPECT_TRUE(facts_of(info).warnings.at(0).contains("rank_hosts"));
  const Answers answers{{"/server_info", {200, info.dump()}}};
  EXPECT_TRUE(Adapter::named("sglang")
                  .read_facts(answers, {.rank_hosts = {"a", "b"}}, "")
                  .warnings.empty());
  info["pp_size"] = 2;
  EXPECT_TRUE(facts_of(info).warnings.empty());
}

TEST(SglangFacts, TakesNoTypeThatMayNotComeFromAConfig) {
  const auto type_of = [](std::string_view format, std::string_view architecture) {
    const Node info{{"max_req_input_len", 99}, {"load_format", format}};
    const Node model{{"model_type", "deepseek_v3"}, {"architectures", Node::array({architecture})}};
    const Answers answers{{"/server_info", {200, info.dump()}},
                          {"/model_info", {200, model.dump()}}};
    return Adapter::named("sglang").read_facts(answers, {}, "").model.type;
  };
  EXPECT_EQ(type_of("auto", "DeepseekV3ForCausalLM"), "deepseek_v3");
  EXPECT_EQ(type_of("gguf", "DeepseekV3ForCausalLM"), "");
  EXPECT_EQ(type_of("auto", "MistralLarge3ForCausalLM"), "");
}

TEST(SglangFacts, UnoSpeculationRefusesByTheFieldsName) {
  const WorkerFacts facts = facts_of({{"speculative_algorithm", "UNO"}});
  const auto refused = [&](generation::Sampling sampling) {
    const auto error =
        why_not({.sampling = std::move(sampling)}, Adapter::named("sglang"), Role::both, facts);
    return error ? error->param : "";
  };
  EXPECT_EQ(refused({.temperature = 0.5}), "");
  EXPECT_EQ(refused({.min_tokens = 1}), "min_tokens");
  EXPECT_EQ(refused({.min_p = 0.1}), "min_p");
  EXPECT_EQ(refused({.presence_penalty = 1}), "presence_penalty");
  EXPECT_EQ(refused({.repetition_penalty = 1.1}), "repetition_penalty");
  EXPECT_EQ(refused({.logit_bias = {{1, 1}}}), "logit_bias");
  EXPECT_EQ(refused({.logprobs = 0}), "logprobs");
}

TEST(SglangFacts, RefusesAWorkerThatTruncates) {
  const auto facts = catching([] { return facts_of({{"allow_auto_truncate", true}}); });
  EXPECT_TRUE(facts.error().message.contains("--allow-auto-truncate"));
}

}  // namespace
}  // namespace baton::engines
