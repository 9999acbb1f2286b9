// TensorRT-LLM refuses a field that it does not know, so newer ones are sent only when needed.

#include <algorithm>

#include "baton/base/json.h"
#include "baton/routing/block_hash.h"

#include "digest.h"
#include "requests.h"
#include "trtllm/trtllm.h"

namespace baton::engines {
namespace {

using generation::Constraint;

constexpr int kTrtllmNoTopK = 0;

void write_guided_decoding(JsonWriter& json, const Constraint& constraint) {
  json.key("response_format");
  if (constraint.kind == Constraint::Kind::structural_tag) {
    json.raw(constraint.text);
    return;
  }
  // In the order of Constraint::Kind.
  constexpr auto kTypes = std::to_array<std::string_view>({"json_object", "json", "regex", "ebnf"});
  const std::string_view type = kTypes.at(std::to_underlying(constraint.kind));
  json.begin_object().field("type", type);
  if (constraint.kind == Constraint::Kind::json_schema) {
    json.key("schema").raw(constraint.text);
  } else if (constraint.kind != Constraint::Kind::json_object) {
    json.field(type, constraint.text);
  }
  json.end_object();
}

// Its priorities run from 0 to 1, and 0.5 is the default.
double scale_priority(std::int64_t priority) {
  constexpr std::int64_t kSteps = 100;
  return static_cast<double>(std::clamp(priority, -kSteps, kSteps) + kSteps) / (2 * kSteps);
}

// The engine knows an adapter by its number, so every router must give it the same one.
void write_adapter(JsonWriter& json, const Leg& leg) {
  const auto adapter = std::ranges::find(leg.worker.adapters, leg.job.adapter, &LoraAdapter::name);
  if (adapter == leg.worker.adapters.end()) return;
  json.key("lora_request")
      .begin_object()
      .field("lora_name", adapter->name)
      .field("lora_int_id", 1 + routing::salt_hash(adapter->name) % INT32_MAX)
      .field("lora_path", adapter->path)
      .end_object();
}

void write_context_params(JsonWriter& json, const Leg& leg) {
  json.key("disaggregated_params").begin_object().field("request_type", "context_only");
  // Lower ids are the engine's own.
  constexpr std::uint64_t kHighBit = std::uint64_t{1} << 62;
  if (leg.worker.dialect.takes_transfer_id)
    json.field("disagg_request_id", kHighBit + leg.attempt.random % kHighBit);
  json.end_object();
}

// Proves that the addresses in a ticket came through a router that holds the key.
std::string sign(std::string_view ticket, std::string_view key) {
  JsonParser parser;
  const Json params = parser.parse(ticket).value_or(Json());
  std::string signed_part;
  JsonWriter json(signed_part);
  json.begin_object();
  for (const char* name : {"ctx_info_endpoint", "encoded_opaque_state"})
    json.key(name).raw(params[name].text());
  if (const Json salt = params["multimodal_cache_salt"]; salt.is_set())
    json.key("multimodal_cache_salt").raw(salt.text());
  json.end_object();
  return "sha256=" + hmac_sha256_hex(key, signed_part);
}

void write_completion_fields(JsonWriter& json, const Leg& leg, Call& call) {
  const generation::Sampling& sampling = leg.job.sampling;
  call.path = "/v1/completions";
  json.field("stream", call.streams);
  // With usage in every event we know the cache hit even if a stop string makes us hang up.
  if (call.streams)
    json.key("stream_options").raw(R"({"include_usage":true,"continuous_usage_stats":true})");
  json.field("detokenize", false)
      .field("include_stop_str_in_output", true);  // or a stop token would be cut from the ids
  write_common_sampling(json, sampling, kTrtllmNoTopK, sampling.stop_token_ids);
  if (sampling.constraint) write_guided_decoding(json, *sampling.constraint);
  end_with_prompt(json, call, "prompt", leg.job.ids);
}

// It refuses ids along with a forced call, which it begins in the prompt's text.
bool forces_a_call(const Job& job) {
  return has_field(job, "tool_choice");
}

// Given ids, a reasoning parser learns only from these keys whether the prompt has opened the
// reasoning. The field follows the client's own, and the engine reads the last.
void write_thinking_mode(JsonWriter& json, const Job& job) {
  JsonParser parser;
  json.key("chat_template_kwargs").begin_object();
  for (const auto& [key, value] : parser.parse(job.template_kwargs).value_or(Json()).members()) {
    if (key != "thinking" && key != "enable_thinking") json.key(key).raw(value.text());
  }
  json.field("thinking", *job.opens_reasoning).field("enable_thinking", *job.opens_reasoning);
  json.end_object();
}

void write_openai_fields(JsonWriter& json, const Leg& leg, Call& call) {
  const Job& job = leg.job;
  call.path = openai_path(job);
  write_stream_fields(json, call.streams, leg.job);
  write_distribution(json, job.sampling, kTrtllmNoTopK);
  if (job.salted) json.field("cache_salt", job.cache_salt);
  if (forces_a_call(job)) return;
  // With our ids it caches what we hashed. With context's, generation fetches no image again.
  const std::string_view contexts_ids = leg.ticket ? std::string_view(leg.ticket->prompt_ids) : "";
  if (job.ids.empty() && contexts_ids.empty()) {
    if (!job.is_chat) end_with_prompt(json, call, "prompt", job.client_prompt);
    return;
  }
  if (job.opens_reasoning && leg.role == Role::both) write_thinking_mode(json, job);
  const std::string_view key = job.is_chat ? "prompt_token_ids" : "prompt";
  if (job.ids.empty()) return end_with_prompt(json, call, key, contexts_ids);
  end_with_prompt(json, call, key, job.ids);
}

// Context gets the client's limit too: it stops after one token by itself.
void write_limits(JsonWriter& json, const Leg& leg) {
  generation::Sampling limits{leg.job.sampling.max_tokens, leg.job.sampling.min_tokens};
  if (!leg.job.ids.empty() && !forces_a_call(leg.job)) limits.max_tokens = output_limit(leg);
  write_client_limits(json, leg.collect_only ? generation::Sampling{.max_tokens = 1} : limits);
}

}  // namespace

IdUse Trtllm::id_use(const Job& job, const WorkerFacts& /*facts*/) const {
  return forces_a_call(job) ? IdUse::unknown : IdUse::always;
}

Call Trtllm::write_generation(const Leg& leg) const {
  const Job& job = leg.job;
  Call call{.streams = leg.role != Role::prefill && (job.mode == Mode::tokens || job.stream)};
  JsonWriter json(call.fields);
  json.field("model", leg.worker.model_name);
  write_limits(json, leg);
  write_adapter(json, leg);
  if (const auto seed = sample_seed(leg)) json.field("seed", static_cast<std::uint64_t>(*seed));
  if (job.priority != 0) json.field("priority", scale_priority(job.priority));

  if (leg.role == Role::prefill) write_context_params(json, leg);
  if (leg.ticket) json.key("disaggregated_params").raw(leg.ticket->json);
  if (leg.ticket && !leg.signing_key.empty())
    call.headers.emplace_back("x-trtllm-disagg-auth", sign(leg.ticket->json, leg.signing_key));

  if (job.mode == Mode::tokens) {
    write_completion_fields(json, leg, call);
  } else {
    write_openai_fields(json, leg, call);
  }
  return call;
}

}  // namespace baton::engines
