#include "baton/otlp/settings.h"

#include <random>

#include <gtest/gtest.h>

#include "retry.h"

namespace baton::otlp {
namespace {

using namespace std::chrono_literals;
using Variables = std::map<std::string, std::string>;

otlp::Setup setup_of(Variables variables, const std::optional<Endpoint>& configured = {}) {
  variables.emplace("EXPORTER_OTLP_ENDPOINT", "http://collector:4318");
  return read_setup(configured, [&](const std::string& name) { return variables[name.substr(5)]; });
}

TEST(TraceContext, ReadsWhatTheW3cAllowsAndNothingElse) {
  const std::string rest = "-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
  EXPECT_EQ(TraceContext::parse("00" + rest)->to_header(), "00" + rest);
  EXPECT_EQ(TraceContext::parse("01" + rest + "-more")->to_header(), "00" + rest);
  for (const std::string& wrong :
       {"ff" + rest, "00" + rest + "-more", "01" + rest + "x", "0A" + rest, rest,
        std::string("00-00000000000000000000000000000000-b7ad6b7169203331-01"),
        std::string("00-0af7651916cd43dd8448eb211c80319c-0000000000000000-01")})
    EXPECT_FALSE(TraceContext::parse(wrong)) << wrong;
}

TEST(OtlpSettings, TheConfigComesBeforeTheVariableForTracesAndThatBeforeTheGeneralOne) {
  const Variables own{{"EXPORTER_OTLP_TRACES_ENDPOINT", "http://traces/own"}};
  EXPECT_EQ(setup_of({}).settings->endpoint.path, "/v1/traces");
  EXPECT_EQ(setup_of(own).settings->endpoint.path, "/own");
  EXPECT_EQ(setup_of(own).settings->endpoint.address, (net::Address{"traces", 80}));
  const Endpoint configured = *Endpoint::parse("http://[::1]:1/a/", false);
  EXPECT_EQ(setup_of(own, configured).settings->endpoint.path, "/a/v1/traces");
}

TEST(OtlpSettings, ThreeVariablesTurnTracingOffWithNoComplaint) {
  for (const Variables::value_type& variable : Variables{
           {"SDK_DISABLED", "TRUE"}, {"TRACES_EXPORTER", "none"}, {"EXPORTER_OTLP_ENDPOINT", ""}}) {
    EXPECT_FALSE(setup_of({variable}).settings) << variable.first;
    EXPECT_TRUE(setup_of({variable}).complaints.empty());
  }
}

TEST(OtlpSettings, AComplaintNamesItsVariableAndNoSecret) {
  for (const auto& [name, value] : std::vector<Variables::value_type>{
           {"EXPORTER_OTLP_HEADERS", "hunter2"},
           {"EXPORTER_OTLP_HEADERS", "key=hunter2%0d%0aHost: other"},
           {"EXPORTER_OTLP_ENDPOINT", "https://me:hunter2@collector"},
           {"EXPORTER_OTLP_ENDPOINT", "http://collector/a b"},
           {"EXPORTER_OTLP_TIMEOUT", "10s"},
           {"TRACES_EXPORTER", "console"},
           {"TRACES_SAMPLER", "jaeger_remote"},
           {"BSP_MAX_QUEUE_SIZE", "-1"}}) {
    const otlp::Setup setup = setup_of({{name, value}});
    ASSERT_EQ(setup.complaints.size(), 1) << value;
    EXPECT_TRUE(setup.complaints[0].contains(name));
    EXPECT_FALSE(setup.complaints[0].contains("hunter2"));
    EXPECT_TRUE(!setup.settings || setup.settings->headers.empty());
  }
}

TEST(OtlpSettings, ASamplerTakesItsShareOfTraces) {
  const auto share = [](const std::string& name, const std::optional<TraceContext>& parent = {}) {
    const Sampler sampler =
        setup_of({{"TRACES_SAMPLER", name}, {"TRACES_SAMPLER_ARG", "0.25"}}).settings->sampler;
    std::mt19937_64 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
    double sampled = 0;
    for (int trace = 0; trace < 4000; ++trace)
      sampled += sampler.samples({random(), random()}, parent) ? 1 : 0;
    return sampled / 4000;
  };
  EXPECT_EQ(share("", TraceContext()), 1);
  EXPECT_EQ(share("always_off"), 0);
  EXPECT_NEAR(share("traceidratio"), 0.25, 0.03);
  EXPECT_EQ(share("parentbased_always_on"), 1);
  EXPECT_EQ(share("parentbased_always_on", TraceContext()), 0);
  EXPECT_EQ(share("parentbased_traceidratio", TraceContext{.flags = 1}), 1);
}

TEST(OtlpRetry, PausesDoubleOrFollowTheCollectorAndEnd) {
  EXPECT_EQ(pause_before_retry(std::nullopt, "", 1), 1s);
  EXPECT_EQ(pause_before_retry(504, "Fri, 1 Jan 2027 00:00:00 GMT", 3), 4s);
  EXPECT_EQ(pause_before_retry(429, "7", 1), 7s);
  EXPECT_EQ(pause_before_retry(503, "86400", 1), 30s);
  EXPECT_FALSE(pause_before_retry(503, "", 5));
  EXPECT_FALSE(pause_before_retry(500, "", 1));
}

}  // namespace
}  // namespace baton::otlp
