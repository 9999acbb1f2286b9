#include "facts.h"

#include <charconv>
#include <ranges>

#include "baton/base/text.h"

#include "vllm/vllm.h"

namespace baton::engines {
namespace {

constexpr std::string_view kVersionPath = "/version";
constexpr std::string_view kMetricsPath = "/metrics";
constexpr std::string_view kEventSourcesPath = "/kv_event_sources";
// Only with VLLM_SERVER_DEV_MODE=1.
constexpr std::string_view kConfigPath = "/server_info?config_format=json";
constexpr std::string_view kDeepHealthPath = "/health_generate";
constexpr std::string_view kVllmTokenizePath = "/tokenize";
// The same route renders a chat as the chat route would. vLLM ignores the query, which only keeps
// the two answers apart.
constexpr std::string_view kChatIdsPath = "/tokenize?chat";
constexpr std::string_view kChatWithIds =
    R"({"messages":[{"role":"user","content":"Hi"}],"kv_transfer_params":{"prompt_token_ids":[7]}})";

// The series of one metric, of which each rank has one.
std::vector<std::string_view> series_of(std::string_view metrics, std::string_view name) {
  std::vector<std::string_view> lines;
  for (const auto range : std::views::split(metrics, '\n')) {
    const std::string_view line(range.begin(), range.end());
    if (line.starts_with(name) && line.substr(name.size()).starts_with('{')) lines.push_back(line);
  }
  return lines;
}

// The character before a name is matched too, since several names end in "block_size".
std::string_view label(std::string_view line, std::string_view name) {
  for (const char before : {'{', ','}) {
    const std::string start = fmt::format("{}{}=\"", before, name);
    const std::size_t at = line.find(start);
    if (at == std::string_view::npos) continue;
    const std::string_view rest = line.substr(at + start.size());
    return rest.substr(0, rest.find('"'));
  }
  return "";
}

std::size_t to_number(std::string_view digits) {
  return parse_whole<std::size_t>(digits).value_or(0);
}

void read_cache_config(std::string_view metrics, WorkerFacts& facts) {
  const std::vector<std::string_view> lines = series_of(metrics, "vllm:cache_config_info");
  const std::size_t block_size = lines.empty() ? 0 : to_number(label(lines[0], "block_size"));
  if (block_size == 0) {
    throw_invalid(
        "{} has no vllm:cache_config_info; is this vLLM, run without --disable-log-stats?",
        kMetricsPath);
  }
  facts.ranks = lines.size();
  facts.layout = {.engine = "vllm",
                  .kv_type = std::string(label(lines[0], "cache_dtype")),
                  .page_size = block_size};
  // `block_size` is the smallest of any cache group, and leaves out decode context parallelism.
  const std::size_t effective = to_number(label(lines[0], "effective_attention_block_size"));
  facts.event_page_size = effective > 0 ? effective : block_size;
  // Older releases count only blocks, and those of all ranks together.
  std::size_t capacity = to_number(label(lines[0], "kv_cache_size_tokens"));
  if (capacity == 0)
    capacity = to_number(label(lines[0], "num_gpu_blocks")) * block_size / facts.ranks;
  if (capacity > 0) facts.capacity_tokens = capacity;
  facts.has_prefix_cache = label(lines[0], "enable_prefix_caching") != "False";
}

// They are keyed by the global rank, and the header takes a rank's place among the local ones.
void read_event_sources(Json sources, WorkerFacts& facts) {
  std::map<std::size_t, EventPorts> by_rank;
  for (const auto& [rank, source] : sources.members()) {
    const Json live = source["endpoint"];
    const Json replay = source["replay_endpoint"];
    if (const auto port = port_of(live))
      by_rank[to_number(rank)] = {*port, port_of(replay), host_of(live), host_of(replay)};
  }
  if (by_rank.size() != facts.ranks) return;
  for (const auto& [rank, ports] : by_rank) facts.event_ports.push_back(ports);
}

void read_dev_config(Json info, WorkerFacts& facts) {
  const Json config = info["vllm_config"];
  const Json outer = config["kv_transfer_config"];
  // MultiConnector lists its parts.
  std::vector<Json> connectors = outer["kv_connector_extra_config"]["connectors"].items();
  connectors.push_back(outer);
  facts.layout.repages = std::ranges::any_of(connectors, [](Json connector) {
    const auto name = connector["kv_connector"].string();
    return name == "NixlConnector" || name == "NixlPullConnector";
  });
  const Json invariant = info["vllm_env"]["VLLM_BATCH_INVARIANT"];
  facts.deterministic = invariant.boolean() == true || invariant.integer() == 1;

  // vLLM drops the cache in the model's own process, so its metrics can still claim one.
  const std::string_view backend = config["attention_config"]["backend"].string().value_or("");
  if (facts.deterministic && (backend.ends_with("FLASHINFER") || backend.ends_with("TRITON_MLA")))
    facts.has_prefix_cache = false;
}

void read_tokenizer(const Answers& answers, WorkerFacts& facts) {
  facts.model.sample_ids = read_sample_ids(answers, kVllmTokenizePath);
  if (facts.dialect.takes_chat_ids &&
      read_sample_ids(answers, kChatIdsPath) == std::vector<TokenId>{7})
    facts.dialect.id_use = IdUse::as_a_rule;

  const auto answer = answers.find(kVllmTokenizePath);
  if (answer == answers.end() || answer->second.status == 200 ||
      !answer->second.body.contains("skip_tokenizer_init"))
    return;
  facts.dialect.matches_stop_strings = false;
  for (const Feature feature : {Feature::passthrough, Feature::constraints, Feature::images})
    facts.lacks[feature] = "vLLM runs with --tokens-only or --skip-tokenizer-init";
}

// An older release may have these limits too, and then refuses the request itself.
void note_limits(WorkerFacts& facts) {
  if (is_before(facts.version, {0, 35, 0})) return;
  facts.lacks[Feature::high_temperature] = fmt::format("vLLM takes at most {}", kUsualTemperature);
  facts.lacks[Feature::many_stop_tokens] =
      fmt::format("vLLM takes at most {}, with the model's own", kUsualStopTokens);
  facts.lacks[Feature::many_stop_strings] =
      fmt::format("vLLM takes at most {} in passthrough", kUsualStopStrings);
}

// No route tells of its P2P tier, on which each rank adds its number to the port.
void read_ways(const WorkerClaims& claims, WorkerFacts& facts) {
  facts.computes_prompts = facts.takes_handoffs = true;
  facts.advice[routing::Way::fetch] =
      "add OffloadingConnector with a p2p tier to its --kv-transfer-config, and set p2p_port";
  if (!claims.p2p_port) return;
  if (std::cmp_greater(*claims.p2p_port + facts.ranks - 1, kMaxPort))
    throw_invalid("p2p_port {} leaves no port for each of its {} ranks", *claims.p2p_port,
                  facts.ranks);
  for (std::size_t rank = 0; rank < facts.ranks; ++rank)
    facts.fetch_endpoints.push_back({.port = static_cast<std::uint16_t>(*claims.p2p_port + rank)});
}

}  // namespace

std::span<const Probe> Vllm::probes() const {
  static const auto probes =
      std::to_array<Probe>({{kVersionPath, true},
                            {kModelsPath, true},
                            {kMetricsPath, true},
                            {kEventSourcesPath},
                            {kConfigPath},
                            {kDeepHealthPath},
                            {kVllmTokenizePath, false, "POST", sample_request()},
                            {kChatIdsPath, false, "POST", kChatWithIds},
                            {kTokenPath, false, "POST", "{}"}});
  return probes;
}

WorkerFacts Vllm::read_facts(const Answers& answers, const WorkerClaims& claims,
                             std::string_view /*model_type*/) const {
  JsonParser parser;
  WorkerFacts facts;
  facts.version =
      parse_answer(parser, answers, kVersionPath)["version"].string().value_or("unknown");
  if (is_before(facts.version, {0, 17, 0}))
    throw_invalid("vLLM {} may ignore a rank or a constraint; use 0.17 or later", facts.version);
  read_model_list(answers, facts);
  read_cache_config(answers.at(kMetricsPath).body, facts);
  read_event_sources(parse_answer(parser, answers, kEventSourcesPath), facts);
  read_dev_config(parse_answer(parser, answers, kConfigPath), facts);
  facts.layout.repages = facts.layout.repages || claims.repages;
  facts.events_count_copies = true;

  // The route is on if it complains of our empty body. Early releases of it could not stream.
  const int status = answers.at(kTokenPath).status;
  const bool is_old = is_before(facts.version, {0, 26, 0});
  facts.dialect = {.priority_sign = -1,
                   .has_token_route = (status == 400 || status == 422) && !is_old,
                   .takes_chat_ids = !is_before(facts.version, {0, 35, 0})};
  if (!facts.dialect.has_token_route) {
    facts.lacks[Feature::composed_constraints] =
        "only vLLM's token route can be told to apply a grammar from the first token";
  }
  if (!facts.dialect.has_token_route || is_before(facts.version, {0, 36, 0}))
    facts.lacks[Feature::images] = "it needs vLLM 0.36 with --enable-scale-out";
  if (is_old) {
    facts.lacks[Feature::recent_fields] = "it needs vLLM 0.26";
    facts.lacks[Feature::forced_call_on_prefill] =
        "before 0.26, vLLM's prefill fails on parsing its one token as a call";
  }

  // /health fails only once the engine has died, and this one also when a rank hangs.
  if (const auto health = answers.find(kDeepHealthPath);
      health != answers.end() && health->second.status == 200)
    facts.deep_health_path = kDeepHealthPath;
  read_tokenizer(answers, facts);
  note_limits(facts);
  read_ways(claims, facts);
  apply_claims(claims, facts);
  if (facts.deterministic && !facts.has_prefix_cache) {
    facts.warnings.emplace_back(
        "it is batch invariant and keeps no prefix cache, as happens with the attention backends "
        "FLASHINFER and TRITON_MLA");
  }
  return facts;
}

std::vector<routing::ReportedLoad> Vllm::read_load(std::string_view body,
                                                   const WorkerFacts& facts) const {
  std::vector<routing::ReportedLoad> ranks(facts.ranks);
  const auto read = [&](std::string_view name, std::size_t routing::ReportedLoad::* field,
                        std::size_t scale) {
    // The label counts ranks over all hosts, so their order is used.
    for (std::size_t rank = 0; const std::string_view line : series_of(body, name)) {
      double value = 0;
      std::from_chars(line.begin() + line.rfind(' ') + 1, line.end(), value);
      if (rank < ranks.size() && value >= 0 && value < INT32_MAX)
        ranks[rank].*field =
            static_cast<std::size_t>(std::min(value * static_cast<double>(scale), 1e12));
      ++rank;
    }
  };
  read("vllm:num_requests_running", &routing::ReportedLoad::running, 1);
  read("vllm:num_requests_waiting", &routing::ReportedLoad::waiting, 1);
  read("vllm:kv_cache_usage_perc", &routing::ReportedLoad::used_tokens,
       facts.capacity_tokens.value_or(0));
  return ranks;
}

}  // namespace baton::engines
