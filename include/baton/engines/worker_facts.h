#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "baton/engines/model_identity.h"
#include "baton/routing/decision.h"

namespace baton::engines {

struct LoraAdapter {
  std::string name;
  std::string path;  // on the worker; only TensorRT-LLM needs to be told

  bool operator==(const LoraAdapter&) const = default;
};

// What the operator says about a worker, for what its engine does not reveal.
struct WorkerClaims {
  std::optional<std::size_t> ranks;
  std::optional<std::size_t> block_size;
  std::optional<std::size_t> context_tokens;
  std::optional<std::size_t> capacity_tokens;
  std::optional<std::string> kv_type;
  std::optional<bool> prefix_cache;
  bool deterministic = false;
  bool honours_salt = false;
  bool guided_decoding = false;
  bool repages = false;
  std::optional<bool> takes_handoffs;
  std::optional<std::uint16_t> p2p_port;
  std::vector<LoraAdapter> adapters;
  std::vector<std::string> rank_hosts;  // which share the ranks evenly, in order
  bool verify_model = true;

  // Empty unless `rank_hosts` is given.
  std::string_view host_of(std::size_t rank, std::size_t of_ranks) const {
    if (rank_hosts.empty()) return {};
    return rank_hosts[rank * rank_hosts.size() / of_ranks];
  }

  bool operator==(const WorkerClaims&) const = default;
};

// What a request may need, and some workers cannot do.
enum class Feature {
  passthrough,
  adapters,
  logprobs,
  token_logprobs,
  token_salt,
  chat_salt,  // in passthrough, as is the next
  completion_salt,
  constraints,
  composed_constraints,  // a structural tag of ours, from the first token on
  tool_calls,            // in passthrough, as are several_samples and the forced calls
  min_p,
  min_tokens,
  penalties,
  logit_bias,
  high_temperature,   // over kUsualTemperature
  many_stop_tokens,   // over kUsualStopTokens, where baton cannot match the others in its place
  many_stop_strings,  // likewise, over kUsualStopStrings
  several_samples,
  forced_call,
  forced_call_on_prefill,
  recent_fields,  // in passthrough, those that only recent releases know
  images,         // in tokens mode, as are the next three
  fetch_with_images,
  prompt_logprobs,
  answer_on_prefill,  // one token, with no decode leg
  rerank,
  pooling_salt,
  truncation,  // of an input that is embedded or ranked, as is the next
  bare_text,   // with no special tokens added
};

// What every engine takes.
inline constexpr double kUsualTemperature = 2;
inline constexpr std::size_t kUsualStopTokens = 128;
inline constexpr std::size_t kUsualStopStrings = 4;

// Whether a worker uses the ids that come with a chat in passthrough, in place of rendering it.
enum class IdUse {
  unknown,
  as_a_rule,  // unless the client's request makes it render
  always,
};

// Where one rank publishes its KV events.
struct EventPorts {
  std::uint16_t live = 0;
  std::optional<std::uint16_t> replay;
  // Each is empty if it is the worker's own.
  std::string host;
  std::string replay_host;

  bool operator==(const EventPorts&) const = default;
};

// Where one rank lends its prefixes to its peers.
struct FetchEndpoint {
  std::string host;  // empty if it is the worker's own
  std::uint16_t port = 0;

  bool operator==(const FetchEndpoint&) const = default;
};

// Where an engine's releases or launch flags differ in what they want to be sent.
struct Dialect {
  bool old_rank_field = false;   // SGLang before v0.5.10
  int priority_sign = 1;         // 0 if it has no use for a priority
  bool has_token_route = false;  // vLLM's /inference/v1/generate
  bool takes_chat_ids = false;   // in passthrough, it may be sent our ids along with a chat
  IdUse id_use = IdUse::unknown;
  bool matches_stop_strings = true;  // which takes a tokenizer
  bool salts_event_hashes = false;   // SGLang's event format "dynamo"
  bool takes_transfer_id = false;    // TensorRT-LLM's disagg_request_id
  std::uint16_t bootstrap_port = 0;  // where SGLang's decode workers reach this prefill worker

  bool operator==(const Dialect&) const = default;
};

// What a worker is.
struct WorkerFacts {
  std::string version;
  std::string model_name;  // as the worker calls it
  ReportedModel model;
  std::optional<Role> role;  // none if it does not say, as is the next
  std::optional<bool> generates;
  std::string_view deep_health_path;  // if it has a route that shows more than kHealthPath does
  std::size_t ranks = 1;
  bool pinnable = true;  // a request can name its rank
  routing::CacheLayout layout;
  std::optional<std::size_t> max_prompt_tokens;
  std::optional<std::size_t> context_tokens;  // none if it keeps to the model's
  // Of each rank, where it tells them.
  std::optional<std::size_t> capacity_tokens;
  std::optional<std::size_t> max_running;
  std::size_t pipeline_stages = 1;
  bool deterministic = false;
  bool has_exact_cache = false;  // if it is deterministic, it caches only what a prefill would give
  std::vector<LoraAdapter> adapters;
  std::map<Feature, std::string> lacks;  // with the reason, for the client
  Dialect dialect;

  bool has_prefix_cache = false;
  std::size_t event_page_size = 1;
  std::vector<EventPorts> event_ports;  // by rank; empty if it advertises none
  bool events_show_salt = true;
  bool events_count_copies = false;
  bool hides_checkpoints = false;  // as in routing::WorkerSpec

  bool computes_prompts = false;               // also as a decode worker
  bool takes_handoffs = false;                 // also as a `both` worker
  std::vector<FetchEndpoint> fetch_endpoints;  // by rank; empty if it neither fetches nor lends
  std::map<routing::Way, std::string> advice;  // what would open a way, or why nothing would

  std::vector<std::string> warnings;  // for the operator

  bool operator==(const WorkerFacts&) const = default;
};

}  // namespace baton::engines
