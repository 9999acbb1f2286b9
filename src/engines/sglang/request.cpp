#include <charconv>

#include "baton/base/text.h"
#include "baton/generation/page_digest.h"

#include "requests.h"
#include "sglang/sglang.h"

namespace baton::engines {
namespace {

using generation::Constraint;

constexpr int kSglangNoTopK = -1;

void write_constraint(JsonWriter& json, const Constraint& constraint) {
  // In the order of Constraint::Kind. Every value is a string, even a schema.
  constexpr auto kKeys = std::to_array<std::string_view>(
      {"json_schema", "json_schema", "regex", "ebnf", "structural_tag"});
  const bool any_object = constraint.kind == Constraint::Kind::json_object;
  json.field(kKeys.at(std::to_underlying(constraint.kind)),
             any_object ? R"({"type":"object"})" : std::string_view(constraint.text));
}

// A deterministic worker takes a missing seed for 42, and would repeat itself.
std::optional<std::int64_t> seed_of(const Leg& leg) {
  if (leg.job.sampling.seed || !leg.worker.deterministic) return sample_seed(leg);
  return static_cast<std::int64_t>(leg.attempt.random >> 33);
}

// SGLang repeats the expanded prompt in every frame. So a leg that streams the output is asked for
// it only when we have something to learn.
bool asks_for_expansion(const Leg& leg) {
  return leg.role == Role::prefill ? !leg.job.images.empty()
                                   : leg.role == Role::both && leg.job.unsized_images > 0;
}

// The tokens between two such frames, which keeps their cost for each token bounded.
std::size_t frame_interval(const Job& job) {
  constexpr std::size_t kIdsPerToken = 2048;
  return job.unsized_images + job.prompt_tokens / kIdsPerToken;
}

void write_images(JsonWriter& json, const Leg& leg, Call& call) {
  if (asks_for_expansion(leg)) json.field("return_prompt_token_ids", true);
  json.key("mm_routing_labels").begin_array();
  for (const Image& image : leg.job.images) json.value(image.label);
  json.end_array().key("image_data").begin_array();
  for (const Image& image : leg.job.images) insert_url(json, call, image);
  json.end_array();
}

// Only keys that SGLang knows: it refuses any other.
void write_token_fields(JsonWriter& json, const Leg& leg) {
  const generation::Sampling& sampling = leg.job.sampling;
  json.field("stream", !leg.job.scores_prompt).key("sampling_params").begin_object();
  if (leg.role == Role::both && asks_for_expansion(leg))
    json.field("stream_interval", frame_interval(leg.job));
  json.field("max_new_tokens", output_limit(leg)).field_if_set("sampling_seed", seed_of(leg));
  write_common_sampling(json, sampling, kSglangNoTopK, sampling.stop_token_ids);
  if (sampling.min_tokens > 0) json.field("min_new_tokens", sampling.min_tokens);
  if (sampling.constraint) write_constraint(json, *sampling.constraint);
  json.end_object();
  if (sampling.logprobs)
    json.field("return_logprob", true).field("top_logprobs_num", *sampling.logprobs);
  if (leg.job.scores_prompt) json.field("logprob_start_len", 0);
}

// Never 0, which SGLang takes for "not yet". It agrees with the rank that decode would derive.
std::uint64_t room_of(const AttemptFacts& attempt) {
  constexpr std::uint64_t kLimit = std::uint64_t{1} << 62;
  const std::size_t ranks = attempt.prefill->ranks;
  return (1 + attempt.random % (kLimit / ranks)) * ranks + attempt.prefill_rank.value_or(0);
}

void write_placement(JsonWriter& json, const Leg& leg) {
  const bool old = leg.worker.dialect.old_rank_field;
  json.field_if_set(old ? "data_parallel_rank" : "routed_dp_rank", leg.rank);
  if (leg.role == Role::both) return;
  json.field("bootstrap_host", leg.attempt.prefill_host)
      .field("bootstrap_port", leg.attempt.prefill->dialect.bootstrap_port)
      .field("bootstrap_room", room_of(leg.attempt));
  if (!old) json.field_if_set("disagg_prefill_dp_rank", leg.attempt.prefill_rank);
}

void write_scheduling(JsonWriter& json, const Leg& leg) {
  const Job& job = leg.job;
  if (!job.adapter.empty()) json.field("lora_path", job.adapter);
  if (const std::int64_t priority = job.priority * leg.worker.dialect.priority_sign; priority != 0)
    json.field("priority", priority);
}

// In the event format "dynamo", each hash is hashed again with this. We send the salt both as the
// extra key and as the cache salt.
generation::Digest event_namespace(std::string_view salt) {
  const std::uint64_t size = salt.size();
  const std::string part = fmt::format("\x01{}{}", bytes_of(std::span(&size, 1)), salt);
  return generation::sha256("sglang-kv-event-namespace-v1", part + part);
}

// SGLang fetches only the pages that a hint lists, by the hashes that its events give them.
void write_fetch_hint(JsonWriter& json, const Leg& leg) {
  const auto& [endpoint, tokens] = *leg.source;
  std::vector<TokenId> prefix = leg.job.ids.to_vector();
  prefix.resize(std::min(tokens, prefix.size()));
  const bool is_ipv6 = endpoint.host.contains(':') && !endpoint.host.starts_with('[');

  json.key("kv_hints").begin_object().field("protocol_version", "0.1").field("message_id", leg.id);
  json.key("actions").begin_array().begin_object();
  json.field("action_id", "fetch").field("action_type", "kv.fetch").field("action_version", "1.0");
  json.key("payload").begin_object();
  json.field("source_control_endpoint",
             fmt::format("tcp://{}:{}", is_ipv6 ? '[' + endpoint.host + ']' : endpoint.host,
                         endpoint.port));
  json.key("block_hashes").begin_array();
  const std::string& salt = leg.job.cache_salt;
  const bool is_salted_again = leg.worker.dialect.salts_event_hashes && !salt.empty();
  const generation::Digest seed = event_namespace(salt);
  for (const auto& page : generation::page_digests(prefix, leg.worker.layout.page_size, salt)) {
    json.value(generation::shorten(
        is_salted_again
            ? generation::sha256({seed.data(), seed.size()}, {page.data(), sizeof(std::uint64_t)})
            : page));
  }
  json.end_array().end_object().end_object().end_array().end_object();
}

}  // namespace

Call Sglang::write_generation(const Leg& leg) const {
  const Job& job = leg.job;
  Call call{.path = "/generate"};
  JsonWriter json(call.fields);
  json.field("rid", leg.id);
  write_placement(json, leg);
  // Before v0.5.18 only extra_key keeps caches apart.
  if (!job.cache_salt.empty())
    json.field("cache_salt", job.cache_salt).field("extra_key", job.cache_salt);
  write_scheduling(json, leg);

  if (job.mode == Mode::tokens) {
    if (leg.source) write_fetch_hint(json, leg);
    write_token_fields(json, leg);
    if (!job.images.empty()) write_images(json, leg, call);
    call.streams = !job.scores_prompt;
    end_with_prompt(json, call, "input_ids", job.ids);
    return call;
  }
  call.path = openai_path(job);
  // Unstreamed, prefill would try to parse its one token as a whole reply.
  call.streams = job.stream || leg.role == Role::prefill;
  json.field("model", leg.worker.model_name).field_if_set("seed", seed_of(leg));
  write_client_limits(json, job.sampling);
  write_distribution(json, job.sampling, kSglangNoTopK);
  write_stream_fields(json, call.streams, leg.job);
  // A chat's stream refuses these. They follow the client's own, and the engine reads the last.
  if (job.is_chat && call.streams && !job.stream) {
    for (const char* key : {"return_token_ids", "return_prompt_token_ids", "return_meta_info"})
      json.field(key, false);
  }
  if (!job.is_chat) end_with_prompt(json, call, "prompt", job.client_prompt);
  if (sends_chat_ids(leg)) end_with_prompt(json, call, "input_ids", job.ids);
  return call;
}

void Sglang::add_pooling_fields(const Leg& leg, JsonWriter& json, Call& call) const {
  const std::string& instruction = leg.job.pooling->instruction;
  if (!instruction.empty()) insert_value(json.key("instruct"), call, instruction);
  write_scheduling(json, leg);
}

std::optional<Call> Sglang::write_abort(const Leg& leg) const {
  // An abort names one request, and a batch is many.
  if (leg.job.pooling) return std::nullopt;
  Call call{.path = "/abort_request", .streams = false};
  JsonWriter(call.fields).field("rid", leg.id);
  return call;
}

}  // namespace baton::engines
