#include "facts.h"

#include <algorithm>
#include <ranges>

#include "baton/base/text.h"

#include "sglang/sglang.h"

namespace baton::engines {
namespace {

constexpr std::string_view kInfoPath = "/server_info";
constexpr std::string_view kModelInfoPath = "/model_info";
constexpr std::string_view kSglangTokenizePath = "/tokenize";
// What SGLang takes off the context to get its max_req_input_len.
constexpr std::size_t kInputMargin = 6;
constexpr std::uint16_t kDefaultEventPort = 5557;
constexpr std::size_t kLeastHintedPage = 16;

Role read_role(const JsonFields& info) {
  const std::string_view mode = info.string("disaggregation_mode").value_or("null");
  if (mode == "prefill") return Role::prefill;
  return mode == "decode" ? Role::decode : Role::both;
}

bool has_python_front_end(const JsonFields& info) {
  return info.string("frontend").value_or("python") == "python";
}

// EAGLE keeps the end of the context for its draft tokens.
std::size_t read_draft_reserve(const JsonFields& info) {
  if (!info.string("speculative_algorithm").value_or("").starts_with("EAGLE")) return 0;
  const auto count = [&](std::string_view key) { return info.integer(key, 0, 4096).value_or(0); };
  return std::max(count("speculative_eagle_topk") * count("speculative_num_steps"),
                  count("speculative_num_draft_tokens"));
}

void read_limits(const JsonFields& info, WorkerFacts& facts) {
  const auto input_limit = info.integer("max_req_input_len", 2);
  if (!input_limit) info.reject("max_req_input_len", "is missing; is this an SGLang server?");
  // Releases that have max_req_len count the reserve in already, and accept the limit itself.
  const bool counted = info["max_req_len"].is_set();
  const std::size_t reserve =
      counted ? 0 : std::min<std::size_t>(read_draft_reserve(info), *input_limit);
  facts.max_prompt_tokens = *input_limit - (counted ? 0 : 1);
  facts.context_tokens = *input_limit + kInputMargin - reserve;

  facts.capacity_tokens = info.integer("max_total_num_tokens", 1, INT64_MAX);
  facts.pipeline_stages = info.integer("pp_size", 1, kMaxRanks).value_or(1);
  facts.max_running = info.integer("max_running_requests", 1);
  for (const Json& state : info["internal_states"].items()) {
    const auto per_rank = state["effective_max_running_requests_per_dp"].unsigned_integer();
    if (per_rank > 0U) facts.max_running = per_rank;
  }
}

void read_events(const JsonFields& info, WorkerFacts& facts) {
  facts.event_page_size =
      facts.layout.page_size * info.integer("dcp_size", 1, kMaxRanks).value_or(1);
  facts.events_show_salt = !is_before(facts.version, {0, 5, 18});
  // Older releases name the endpoints only in the launch flag, which is JSON in a string.
  JsonParser parser;
  const Json flag = parser.parse(info["kv_events_config"].string().value_or("")).value_or(Json());
  std::optional<std::int64_t> port;
  if (flag["publisher"].string() == "zmq")
    port = port_of(flag["endpoint"]).value_or(kDefaultEventPort);
  if (const auto events = info.object("kv_events")) {
    facts.event_page_size = events->integer("block_size", 1).value_or(facts.event_page_size);
    port = events->integer("endpoint_port_base", 1, kMaxPort);
  }
  const auto replay = port_of(flag["replay_endpoint"]);
  for (std::size_t rank = 0; port && rank < facts.ranks; ++rank) {
    EventPorts& ports = facts.event_ports.emplace_back(*port + rank);
    if (replay) ports.replay = *replay + rank;
    ports.host = host_of(flag["endpoint"]);
    ports.replay_host = host_of(flag["replay_endpoint"]);
  }

  facts.dialect.salts_event_hashes = flag["format"].string() == "dynamo";

  facts.hides_checkpoints = info["uses_mamba_radix_cache"].boolean() == true;
  for (const Json& state : info["internal_states"].items()) {
    if (state["memory_usage"]["token_capacity_swa"].unsigned_integer() > 0U)
      facts.hides_checkpoints = true;
  }
}

// Each rank publishes on its own node, and SGLang tells no node's address. The ranks that publish
// are those of the first pipeline stage.
void check_rank_hosts(const JsonFields& info, const WorkerClaims& claims, WorkerFacts& facts) {
  const std::size_t nodes = info.integer("nnodes", 1).value_or(1) / facts.pipeline_stages;
  if (nodes < 2 || facts.ranks < 2 || facts.event_ports.empty() || !claims.rank_hosts.empty())
    return;
  facts.warnings.push_back(fmt::format(
      "its ranks are on {} nodes, and KV events arrive from only one; list them in rank_hosts",
      nodes));
}

bool has_tokenizer(const Answers& answers) {
  JsonParser parser;
  return parse_answer(parser, answers, kModelInfoPath)["tokenizer_path"].is_set();
}

void read_model(const Answers& answers, const JsonFields& info, WorkerFacts& facts) {
  facts.model.sample_ids = read_sample_ids(answers, kSglangTokenizePath);
  JsonParser parser;
  const Json model = parse_answer(parser, answers, kModelInfoPath);
  read_model_type(model, facts.model);
  facts.generates = model["is_generation"].boolean();
  // A server with no image processor would ignore the images.
  if (model["has_image_understanding"].boolean() != true || is_before(facts.version, {1, 0, 0}) ||
      !has_python_front_end(info))
    facts.lacks[Feature::images] = "it needs SGLang 1.0 with its Python front end";
  // A type that does not come from a config.json can be named quite otherwise. SGLang may make up
  // one for any of Mistral's models: Mixtral, Pixtral, Voxtral.
  const auto is_mistrals = [](const std::string& name) { return name.contains("tral"); };
  const std::string_view format = info["load_format"].string().value_or("");
  if (format == "gguf" || format == "mistral" ||
      std::ranges::any_of(facts.model.architectures, is_mistrals))
    facts.model.type.clear();
}

void read_determinism(const JsonFields& info, WorkerFacts& facts) {
  facts.deterministic = info.boolean("enable_deterministic_inference").value_or(false);
  facts.has_prefix_cache = !info.boolean("disable_radix_cache").value_or(false);
  if (facts.role == Role::decode &&
      info.boolean("disaggregation_decode_enable_radix_cache") != true)
    facts.has_prefix_cache = false;
  const std::string_view backend = info.string("attention_backend").value_or("unknown");
  if (!facts.deterministic || facts.role == Role::decode) return;
  if (backend == "flashinfer") facts.has_prefix_cache = false;
  if (facts.has_prefix_cache) return;
  facts.warnings.push_back(fmt::format(
      "it is deterministic, and with the attention backend {} it keeps no prefix cache; "
      "fa3, fa4 and triton do",
      excerpt(backend)));
}

std::vector<FetchEndpoint> read_fetch_endpoints(const JsonFields& info, std::size_t ranks) {
  std::map<std::uint64_t, FetchEndpoint> by_rank;
  for (const Json& source : info["kv_hint_sources"].items()) {
    const Json endpoint = source["source_control_endpoint"];
    const auto port = port_of(endpoint);
    const auto rank = source["dp_rank"].unsigned_integer();
    if (!port || !rank || *rank >= ranks) continue;
    std::string_view host = endpoint.string()->substr(std::string_view("tcp://").size());
    host = host.substr(0, host.rfind(':'));
    by_rank[*rank] = {host == "*" ? "" : std::string(host), *port};
  }
  std::vector<FetchEndpoint> endpoints;
  if (by_rank.size() == ranks)
    std::ranges::copy(by_rank | std::views::values, std::back_inserter(endpoints));
  return endpoints;
}

void read_ways(const JsonFields& info, WorkerFacts& facts) {
  using enum routing::Way;
  facts.computes_prompts = info.boolean("baton_computes_prompts").value_or(false);
  facts.takes_handoffs = info.boolean("baton_takes_handoffs").value_or(false);
  facts.has_exact_cache = info.boolean("baton_exact_cache").value_or(false);
  facts.fetch_endpoints = read_fetch_endpoints(info, facts.ranks);
  if (facts.version.starts_with("baton-worker")) {
    facts.advice[decode] = facts.advice[fetch] =
        "use a current baton-worker, without --no-prefix-cache";
    return;
  }
  facts.advice[decode] = "SGLang's decode workers cannot compute a prompt";
  facts.advice[fetch] =
      "start it with --enable-hierarchical-cache --hicache-storage-backend kvcr, and with "
      "enable_remote_hint and control_advertise_host in --hicache-storage-backend-extra-config";
  if (facts.role == Role::decode)
    facts.advice[fetch] +=
        "; a decode worker also needs --disaggregation-decode-enable-radix-cache";
  if (facts.fetch_endpoints.empty()) return;
  // A hint lists a hash of each page, which we work out from the prompt's tokens.
  if (facts.layout.page_size < kLeastHintedPage || read_draft_reserve(info) > 0) {
    facts.fetch_endpoints.clear();
    facts.advice[fetch] = fmt::format(
        "start it with a --page-size of at least {}, and without EAGLE", kLeastHintedPage);
  }
}

// A key that is absent is not taken for a lack: an older release may not have it.
void read_lacks(const JsonFields& info, WorkerFacts& facts) {
  auto& lacks = facts.lacks;
  lacks[Feature::fetch_with_images] = "only SGLang can work out the hashes of an image's pages";
  lacks[Feature::truncation] = lacks[Feature::bare_text] = "SGLang would not apply it";
  lacks[Feature::pooling_salt] =
      "SGLang cannot keep the caches of embeddings or ranks apart, for a salt or for a tenant; "
      "start it with --disable-radix-cache";
  if (info.boolean("prefill_answers_alone") != true)
    lacks[Feature::answer_on_prefill] = "with logprobs it needs a `both` worker, or SGLang 1.0";
  if (facts.version.starts_with("baton-worker")) {
    constexpr std::string_view kReason = "baton-worker does not support it";
    for (const Feature feature :
         {Feature::passthrough, Feature::token_logprobs, Feature::constraints, Feature::rerank})
      lacks[feature] = kReason;
    return;
  }
  if (info.string("grammar_backend") == "none")
    lacks[Feature::constraints] = "SGLang runs with --grammar-backend none";
  if (info.string("grammar_backend").value_or("xgrammar") != "xgrammar")
    lacks[Feature::composed_constraints] = "it needs SGLang's --grammar-backend xgrammar";
  if (info.boolean("skip_tokenizer_init").value_or(false)) {
    for (const Feature feature :
         {Feature::passthrough, Feature::constraints, Feature::min_tokens, Feature::images})
      lacks[feature] = "SGLang runs with --skip-tokenizer-init";
  }
  if (info.string("speculative_algorithm") == "UNO") {
    for (const Feature feature :
         {Feature::constraints, Feature::forced_call, Feature::logprobs, Feature::penalties,
          Feature::min_p, Feature::min_tokens, Feature::logit_bias, Feature::adapters})
      lacks[feature] = "SGLang's UNO speculation does not support it";
  }
  if (info["tool_call_parser"].type() == Json::Type::null)
    lacks[Feature::tool_calls] = "SGLang runs without --tool-call-parser";
  if (!is_before(facts.version, {1, 0, 0})) return;
  lacks[Feature::recent_fields] = "it needs SGLang 1.0";
  if (!facts.deterministic) return;
  lacks[Feature::min_p] = "it would crash this release of SGLang in deterministic mode";
  lacks[Feature::several_samples] = "this release of SGLang would give them all one seed";
}

Dialect read_dialect(const JsonFields& info, std::string_view version) {
  Dialect dialect{.old_rank_field = is_before(version, {0, 5, 10}),
                  .takes_chat_ids = !is_before(version, {1, 0, 0})};
  // The Rust front end renders every chat itself.
  if (dialect.takes_chat_ids && has_python_front_end(info)) dialect.id_use = IdUse::always;
  dialect.bootstrap_port =
      info.integer("disaggregation_bootstrap_port", 0, kMaxPort).value_or(8998);
  if (info.boolean("schedule_low_priority_values_first").value_or(false))
    dialect.priority_sign = -1;
  // Without this flag it may be set to refuse a request that has a priority.
  if (!info.boolean("enable_priority_scheduling").value_or(false)) dialect.priority_sign = 0;
  return dialect;
}

}  // namespace

std::span<const Probe> Sglang::probes() const {
  static const auto probes =
      std::to_array<Probe>({{kInfoPath, true},
                            {kModelsPath},
                            {kModelInfoPath},
                            {kSglangTokenizePath, false, "POST", sample_request(), has_tokenizer}});
  return probes;
}

WorkerFacts Sglang::read_facts(const Answers& answers, const WorkerClaims& claims,
                               std::string_view /*model_type*/) const {
  JsonParser parser;
  const Json root = parse_answer(parser, answers, kInfoPath);
  if (!root.is_object())
    throw_invalid("{} is not a JSON object; is this an SGLang server?", kInfoPath);
  const JsonFields info(root);
  if (info.boolean("allow_auto_truncate").value_or(false)) {
    throw_invalid("it would cut prompts silently; start it without --allow-auto-truncate");
  }

  WorkerFacts facts;
  read_model_list(answers, facts);
  facts.version = info.string("version").value_or("unknown");
  facts.role = read_role(info);
  facts.dialect = read_dialect(info, facts.version);
  facts.ranks = info.integer("dp_size", 1, kMaxRanks).value_or(1) *
                info.integer("attn_dp_size", 1, kMaxRanks).value_or(1);
  if (facts.ranks > 1 && !has_python_front_end(info)) {
    throw_invalid(
        "its Rust front end serves each of its {} ranks on a port of its own; start it without "
        "SGLANG_RUST_SERVER, or start one worker for each rank",
        facts.ranks);
  }
  // An old decode worker reads the rank that it is sent as prefill's rank too.
  facts.pinnable = !facts.dialect.old_rank_field || facts.role != Role::decode;
  facts.layout = {.engine = "sglang",
                  .kv_type = std::string(info.string("kv_cache_dtype").value_or("auto")),
                  .page_size = static_cast<std::size_t>(info.integer("page_size", 1).value_or(1)),
                  .any_page_size = info.boolean("baton_any_page_size").value_or(false)};
  read_limits(info, facts);
  read_model(answers, info, facts);
  read_events(info, facts);
  check_rank_hosts(info, claims, facts);
  read_determinism(info, facts);
  read_ways(info, facts);
  read_lacks(info, facts);
  if (facts.role != Role::prefill && info.boolean("incremental_streaming_output") == false) {
    facts.warnings.emplace_back(
        "each of its frames repeats the whole output, which costs CPU on both sides; start it with "
        "--incremental-streaming-output");
  }
  if (!facts.lacks.contains(Feature::images) && !facts.event_ports.empty() &&
      !facts.dialect.salts_event_hashes) {
    facts.warnings.emplace_back(
        R"(its KV events name no images, so a prompt's cache credit ends at its first image; add )"
        R"("format": "dynamo" to --kv-events-config)");
  }
  apply_claims(claims, facts);
  return facts;
}

std::vector<routing::ReportedLoad> Sglang::read_load(std::string_view body,
                                                     const WorkerFacts& facts) const {
  JsonParser parser;
  std::vector<routing::ReportedLoad> ranks(facts.ranks);
  for (const Json& entry : parser.parse(body).value_or(Json())["loads"].items()) {
    const auto count = [&](std::string_view key) -> std::size_t {
      return std::min<std::uint64_t>(entry[key].unsigned_integer().value_or(0), INT32_MAX);
    };
    if (count("dp_rank") >= ranks.size()) continue;
    ranks[count("dp_rank")] = {count("num_running_reqs"), count("num_waiting_reqs"),
                               count("num_used_tokens")};
  }
  return ranks;
}

}  // namespace baton::engines
