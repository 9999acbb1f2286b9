#include <charconv>

#include "baton/engines/sglang.h"

namespace baton::engines::sglang {
namespace {

constexpr std::int64_t kMaxPort = 65535;
constexpr std::int64_t kMaxRanks = 4096;

Role read_role(const JsonFields& info) {
  const std::string_view mode = info.string("disaggregation_mode").value_or("null");
  if (mode == "prefill") return Role::prefill;
  return mode == "decode" ? Role::decode : Role::both;
}

// The replay endpoint is named only in the launch flag, which is JSON inside a string.
std::optional<std::uint16_t> read_replay_port(const JsonFields& info) {
  JsonParser parser;
  const Json flag = parser.parse(info["kv_events_config"].string().value_or("")).value_or(Json());
  const std::string_view endpoint = flag["replay_endpoint"].string().value_or("");
  if (!endpoint.starts_with("tcp://")) return std::nullopt;
  std::uint16_t port = 0;
  std::from_chars(endpoint.begin() + endpoint.rfind(':') + 1, endpoint.end(), port);
  return port != 0 ? std::optional(port) : std::nullopt;
}

WorkerFacts read_info(const JsonFields& info) {
  if (info.boolean("allow_auto_truncate").value_or(false)) {
    throw_invalid("it would cut prompts silently; start it without --allow-auto-truncate");
  }
  const auto input_limit = info.integer("max_req_input_len", 2);
  if (!input_limit) info.reject("max_req_input_len", "is missing; is this an SGLang server?");

  WorkerFacts facts;
  facts.version = info.string("version").value_or("unknown");
  facts.role = read_role(info);
  facts.ranks = info.integer("dp_size", 1, kMaxRanks).value_or(1);
  facts.max_prompt_tokens = *input_limit - 1;  // its limit is exclusive
  facts.context_tokens = info.integer("context_length", 2);
  facts.bootstrap_port = info.integer("disaggregation_bootstrap_port", 0, kMaxPort).value_or(8998);

  const std::size_t page_size = info.integer("page_size", 1).value_or(1);
  facts.layout = fmt::format("sglang, pages of {}, KV type {}", page_size,
                             info.string("kv_cache_dtype").value_or("auto"));

  facts.has_prefix_cache = !info.boolean("disable_radix_cache").value_or(false);
  facts.block_size = page_size * info.integer("dcp_size", 1, kMaxRanks).value_or(1);
  if (const auto events = info.object("kv_events")) {
    facts.block_size = events->integer("block_size", 1).value_or(facts.block_size);
    facts.events_port = events->integer("endpoint_port_base", 1, kMaxPort);
    facts.replay_port = read_replay_port(info);
  }
  return facts;
}

}  // namespace

Result<WorkerFacts> read_facts(std::string_view body) {
  return catching([&] {
    JsonParser parser;
    return read_info(JsonFields(value_or_throw(parser.parse(body))));
  });
}

}  // namespace baton::engines::sglang
