#include <gtest/gtest.h>

#include "wire.h"

namespace baton::engines {
namespace {

TEST(VllmReply, EachShapeOfLogprobsGivesTheLikeliestInOrder) {
  Wire wire("vllm");
  wire.job.sampling.logprobs = 2;
  for (const char* logprobs : {
           R"({"content":[{"token_id":9,"logprob":-3,"top_logprobs":[{"token_id":9,"logprob":-3},
               {"token_id":1,"logprob":-1},{"token_id":2,"logprob":-2}]}]})",
           R"({"content":[{"token":"token_id:9","logprob":-3,"top_logprobs":[
               {"token":"token_id:2","logprob":-2},{"token":"token_id:1","logprob":-1}]}]})",
           R"({"token_logprobs":[-3],
               "top_logprobs":[{"token_id:9":-3,"token_id:1":-1,"token_id:2":-2}]})"}) {
    const auto frame = wire.reader()->read(
        fmt::format(R"({{"choices":[{{"token_ids":[9],"logprobs":{}}}]}})", logprobs));
    const generation::TokenLogprobs& position = frame->output.logprobs.at(0);
    EXPECT_EQ(position.chosen.token, 9);
    EXPECT_EQ(position.chosen.value, -3);
    ASSERT_EQ(position.likeliest.size(), 2U);
    EXPECT_EQ(position.likeliest[0].token, 1);
    EXPECT_EQ(position.likeliest[1].token, 2);
  }
}

TEST(VllmReply, OnlyAFinishReasonOtherThanAbortIsASuccess) {
  const Wire wire("vllm");
  for (const char* data : {"[DONE]", R"({"choices":[{"finish_reason":"abort"}]})",
                           R"({"error":{"message":"Internal server error","code":500}})",
                           R"({"choices":[{"text":"no ids"}]})"}) {
    EXPECT_EQ(wire.reader()->read(data).error().kind, ErrorKind::upstream) << data;
  }
}

Ticket ticket_from(Wire& wire, std::string_view params) {
  wire.leg.role = Role::prefill;
  const auto frame = wire.reader()->read(fmt::format(
      R"({{"choices":[{{"finish_reason":"length"}}],"kv_transfer_params":{}}})", params));
  return frame->ticket.value();
}

TEST(VllmRelease, GoesToPrefillsRankWithNothingOfTheRequest) {
  Wire wire("vllm");
  wire.facts.model_name = "served";
  wire.job.adapter = "sql";
  wire.job.cache_salt = "salt";
  wire.leg.rank = 0;
  const Ticket ticket = ticket_from(wire, R"({"baton":{},"baton_release":{"room":"ab"}})");
  EXPECT_FALSE(ticket.only_a_fetch_frees());

  const Call call = wire.adapter.write_release(wire.leg, ticket).value();
  EXPECT_EQ(call.path, "/v1/completions");
  EXPECT_EQ(call.headers, (decltype(call.headers){{"X-data-parallel-rank", "0"}}));
  EXPECT_EQ(Node::parse('{' + call.fields + '}'), Node::parse(R"({"model":"served","max_tokens":1,
      "stream":false,"prompt":[0],"kv_transfer_params":{"room":"ab"}})"));
}

TEST(VllmRelease, ThereIsNoneForAnotherConnector) {
  Wire wire("vllm");
  for (const char* params : {R"({"remote_port":1})", R"({"baton_release":"yes"})"}) {
    const Ticket ticket = ticket_from(wire, params);
    EXPECT_TRUE(ticket.only_a_fetch_frees());
    EXPECT_FALSE(wire.adapter.write_release(wire.leg, ticket));
  }
  EXPECT_FALSE(ticket_from(wire, "null").only_a_fetch_frees());
}

Answers answers(std::string_view version, int token_route_status) {
  constexpr std::string_view kSeries =
      R"(vllm:cache_config_info{hash_block_size="4",block_size="768",cache_dtype="fp8"} 1.0)";
  return {{"/version", {200, fmt::format(R"({{"version":"{}"}})", version)}},
          {"/metrics", {200, fmt::format("# HELP\n{0}\n{0}\n", kSeries)}},
          {"/kv_event_sources",
           {200, R"({"10":{"endpoint":"tcp://*:11"},"9":{"endpoint":"tcp://*:10"}})"}},
          {"/inference/v1/generate", {token_route_status}}};
}

WorkerFacts facts_of(const Answers& given) {
  return Adapter::named("vllm").read_facts(given, {}, "");
}

TEST(VllmFacts, ReadsRanksFromTheMetricsAndOrdersTheirEventPorts) {
  const WorkerFacts facts = facts_of(answers("0.35.0", 400));
  EXPECT_EQ(facts.ranks, 2U);
  EXPECT_EQ(facts.layout, (routing::CacheLayout{"vllm", "fp8", 768}));
  EXPECT_EQ(facts.event_ports, (std::vector<EventPorts>{{10}, {11}}));
}

TEST(VllmFacts, UsesTheTokenRouteOnlyWhereItIsOnAndCanStream) {
  EXPECT_TRUE(facts_of(answers("0.35.0", 400)).dialect.has_token_route);
  EXPECT_TRUE(facts_of(answers("0.1.dev1+g123", 400)).dialect.has_token_route);
  EXPECT_FALSE(facts_of(answers("0.35.0", 403)).dialect.has_token_route);
  EXPECT_FALSE(facts_of(answers("0.17.1rc2", 400)).dialect.has_token_route);
}

}  // namespace
}  // namespace baton::engines
