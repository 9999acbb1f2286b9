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

TEST(VllmAhead, BothLegsNameOneRoomAndOnlyDecodeTheContact) {
  Wire wire("vllm");
  wire.attempt.random = 0xab;
  wire.attempt.prefill_contact = ticket_from(wire, R"({"baton_contact":["h",9]})").contact;
  EXPECT_EQ(wire.body()["kv_transfer_params"], Node::parse(R"({"do_remote_decode":true,
      "do_remote_prefill":false,"baton_notice_room":"00000000000000ab",
      "transfer_id":"baton-00000000000000ab"})"));
  wire.leg.role = Role::decode;
  EXPECT_EQ(wire.body()["kv_transfer_params"], Node::parse(R"({"do_remote_prefill":true,
      "baton_notice_room":"00000000000000ab","baton_contact":["h",9]})"));
  wire.leg.ticket = Ticket{.json = R"({"baton":1})"};
  EXPECT_EQ(wire.body()["kv_transfer_params"], Node::parse(R"({"baton":1})"));
}

TEST(VllmAhead, PrefillTellsOfACacheThatItHasNotAnnounced) {
  Wire wire("vllm");
  EXPECT_TRUE(ticket_from(wire, R"({"baton_unannounced":true})").is_unannounced);
  EXPECT_FALSE(ticket_from(wire, R"({"baton_contact":["h",9]})").is_unannounced);
}

TEST(VllmAhead, AContactOfAnotherFormOrSizeIsIgnored) {
  Wire wire("vllm");
  EXPECT_EQ(ticket_from(wire, R"({"baton_contact":"h:9"})").contact, "");
  const std::string host(600, 'h');
  EXPECT_EQ(ticket_from(wire, fmt::format(R"({{"baton_contact":["{}",9]}})", host)).contact, "");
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

TEST(VllmFacts, EventsHaveTheEffectiveBlockSizeWhereThatIsANumber) {
  Answers given = answers("0.36.0", 400);
  for (const auto& [label, size] : {std::pair("64", 64U), std::pair("None", 16U)}) {
    given["/metrics"].body = fmt::format(
        R"(vllm:cache_config_info{{block_size="16",effective_attention_block_size="{}"}} 1.0)",
        label);
    EXPECT_EQ(facts_of(given).event_page_size, size);
    EXPECT_EQ(facts_of(given).layout.page_size, 16U);
  }
}

TEST(VllmFacts, KeepsAnEventHostOnlyIfItCanBeAnotherMachines) {
  Answers given = answers("0.36.0", 400);
  const std::map<std::string, std::string> hosts{{"10.0.0.7", "10.0.0.7"},
                                                 {"[fd00::7]", "fd00::7"},
                                                 {"*", ""},
                                                 {"0.0.0.0", ""},
                                                 {"[::]", ""},
                                                 {"127.0.0.1", ""},
                                                 {"eth0", ""},
                                                 {"[::ffff:127.0.0.1]", ""}};
  for (const auto& [told, kept] : hosts) {
    given["/kv_event_sources"].body =
        fmt::format(R"({{"0":{{"endpoint":"tcp://*:1"}},"1":{{"endpoint":"tcp://{}:2"}}}})", told);
    EXPECT_EQ(facts_of(given).event_ports.at(1).host, kept) << told;
  }
}

TEST(VllmFacts, EachRankLendsFromItsOwnHost) {
  const WorkerFacts facts = Adapter::named("vllm").read_facts(
      answers("0.36.0", 400), {.p2p_port = 5710, .rank_hosts = {"a", "b"}}, "");
  EXPECT_EQ(facts.fetch_endpoints, (std::vector<FetchEndpoint>{{"a", 5710}, {"b", 5711}}));
}

TEST(VllmFacts, KnowsNixlsPullConnectorUnderEitherNameAndInsideAnother) {
  Answers given = answers("0.36.0", 400);
  for (const char* connector :
       {R"({"kv_connector":"NixlConnector"})", R"({"kv_connector":"NixlPullConnector"})",
        R"({"kv_connector_extra_config":{"connectors":[{"kv_connector":"NixlPullConnector"}]}})"}) {
    given["/server_info?config_format=json"] = {
        200, fmt::format(R"({{"vllm_config":{{"kv_transfer_config":{}}}}})", connector)};
    EXPECT_TRUE(facts_of(given).layout.repages) << connector;
  }
}

TEST(VllmTicket, GetsOurTransferIdOnlyIfItHasNone) {
  Wire wire("vllm");
  const Node filled = Node::parse(ticket_from(wire, R"({"remote_port":1})").json);
  EXPECT_EQ(filled["transfer_id"], wire.body()["kv_transfer_params"]["transfer_id"]);
  EXPECT_TRUE(filled["transfer_id"].is_string());
  EXPECT_EQ(ticket_from(wire, R"({"transfer_id":"own"})").json, R"({"transfer_id":"own"})");
}

TEST(VllmFacts, UsesTheTokenRouteOnlyWhereItIsOnAndCanStream) {
  EXPECT_TRUE(facts_of(answers("0.35.0", 400)).dialect.has_token_route);
  EXPECT_TRUE(facts_of(answers("0.1.dev1+g123", 400)).dialect.has_token_route);
  EXPECT_FALSE(facts_of(answers("0.35.0", 403)).dialect.has_token_route);
  EXPECT_FALSE(facts_of(answers("0.17.1rc2", 400)).dialect.has_token_route);
}

}  // namespace
}  // namespace baton::engines
