#include "requests.h"
#include "vllm/vllm.h"

namespace baton::engines {
namespace {

using generation::Constraint;

constexpr int kVllmNoTopK = 0;

// Prefill only has to compute the prompt, and decode draws the first token again.
bool wants_one_token(const Leg& leg) {
  return leg.role == Role::prefill || leg.collect_only;
}

void write_structured_outputs(JsonWriter& json, const Constraint& constraint) {
  // In the order of Constraint::Kind.
  constexpr auto kKeys = std::to_array<std::string_view>(
      {"json_object", "json", "regex", "grammar", "structural_tag"});
  json.key("structured_outputs").begin_object().key(kKeys.at(std::to_underlying(constraint.kind)));
  if (constraint.kind == Constraint::Kind::json_object) {
    json.value(true);
  } else {
    json.value(constraint.text);
  }
  json.end_object();
}

// baton matches all of them itself. But vLLM tells its cache hit only at the end of a reply, so it
// gets as many as it takes, to reach the end by itself.
std::span<const std::string> stop_strings_of(const Leg& leg) {
  const std::span<const std::string> all = leg.job.stop_strings;
  return all.first(leg.worker.dialect.matches_stop_strings ? std::min(all.size(), kUsualStopStrings)
                                                           : 0);
}

void write_sampling(JsonWriter& json, const Leg& leg) {
  const generation::Sampling& sampling = leg.job.sampling;
  const bool brief = wants_one_token(leg);
  json.field_if_set("max_tokens", brief ? 1 : output_limit(leg))
      .field("min_tokens", brief ? 0 : sampling.min_tokens)
      .field_if_set("seed", sample_seed(leg))
      .field_if_set("logprobs", sampling.logprobs);
  if (leg.job.scores_prompt) json.field("prompt_logprobs", sampling.logprobs);
  // The same goes for stop tokens, of which the model's own come last.
  std::span<const TokenId> stop_tokens = sampling.stop_token_ids;
  if (sampling.min_tokens == 0)
    stop_tokens = stop_tokens.last(std::min(stop_tokens.size(), kUsualStopTokens));
  write_common_sampling(json, sampling, kVllmNoTopK, stop_tokens);
  if (sampling.constraint) write_structured_outputs(json, *sampling.constraint);

  if (stop_strings_of(leg).empty()) return;
  json.field("skip_special_tokens", leg.job.skip_special_tokens).key("stop").begin_array();
  for (const std::string& stop : stop_strings_of(leg)) json.value(stop);
  json.end_array();
}

void write_content_parts(JsonWriter& json, const Leg& leg, Call& call) {
  // The first event then has the prompt with its images expanded.
  if (!wants_one_token(leg)) json.field("return_token_ids", true);
  json.key("content_parts").begin_array();
  for (const Image& image : leg.job.images) {
    json.begin_object().field("type", "image_url").field("uuid", image.label);
    insert_url(json.key("url"), call, image);
    json.end_object();
  }
  json.end_array();
}

void write_token_route(JsonWriter& json, const Leg& leg, Call& call) {
  call.path = Vllm::kTokenPath;
  json.key("sampling_params").begin_object().field("detokenize", !stop_strings_of(leg).empty());
  write_sampling(json, leg);
  json.end_object();
  if (leg.job.sampling.constraint) json.field("reasoning_ended", true);
  if (!leg.job.images.empty()) write_content_parts(json, leg, call);
  end_with_prompt(json, call, "token_ids", leg.job.ids);
}

void write_completions_route(JsonWriter& json, const Leg& leg, Call& call) {
  call.path = "/v1/completions";
  write_sampling(json, leg);
  // That echoes the prompt too, so prefill is spared it.
  if (leg.role != Role::prefill) json.field("return_token_ids", true);
  if (leg.job.sampling.logprobs) json.field("return_tokens_as_token_ids", true);
  end_with_prompt(json, call, "prompt", leg.job.ids);
}

// Empty if the leg has no part in a hand-off, and fetches nothing.
std::string transfer_params(const Leg& leg) {
  if (leg.ticket) return leg.ticket->json;
  std::string params;
  const std::string& contact = leg.attempt.prefill_contact;
  if (leg.role != Role::prefill && !leg.source && contact.empty()) return params;
  JsonWriter json(params);
  json.begin_object();
  if (!contact.empty()) {
    json.field("baton_notice_room", fmt::format("{:016x}", leg.attempt.random));
    if (leg.role == Role::decode)
      json.field("do_remote_prefill", true).key("baton_contact").raw(contact);
  }
  if (leg.role == Role::prefill) {
    json.field("do_remote_decode", true).field("do_remote_prefill", false);
    // Given an id, Mooncake's connector pins a cache for minutes, and gives no ticket to fetch it.
    if (leg.attempt.prefill_gives_tickets) json.field("transfer_id", transfer_id_of(leg.attempt));
  }
  if (leg.source) {
    json.key("remote_kv_source").begin_object().field("kv_request_id", leg.id);
    json.field("remote_host", leg.source->endpoint.host)
        .field("remote_port", leg.source->endpoint.port)
        .end_object();
  }
  json.end_object();
  return params;
}

// vLLM takes a chat's ids only among the hand-off's fields.
void write_chat_ids(JsonWriter& json, const Leg& leg, Call& call) {
  const std::string object = transfer_params(leg);
  json.key("kv_transfer_params").begin_object();
  if (object.size() > 2) json.raw(object.substr(1, object.size() - 2));
  end_with_prompt(json, call, "prompt_token_ids", leg.job.ids);
  call.closing = "}}";
}

void write_passthrough(JsonWriter& json, const Leg& leg, Call& call) {
  call.path = openai_path(leg.job);
  json.field_if_set("seed", leg.job.sampling.seed);
  write_client_limits(
      json, wants_one_token(leg) ? generation::Sampling{.max_tokens = 1} : leg.job.sampling);
  write_distribution(json, leg.job.sampling, kVllmNoTopK);
  if (!leg.job.is_chat) end_with_prompt(json, call, "prompt", leg.job.client_prompt);
  if (sends_chat_ids(leg)) write_chat_ids(json, leg, call);
}

void pin_rank(const Leg& leg, Call& call) {
  if (leg.rank) call.headers.emplace_back("X-data-parallel-rank", std::to_string(*leg.rank));
}

}  // namespace

Call Vllm::write_generation(const Leg& leg) const {
  const Job& job = leg.job;
  // A stream has no place for the prompt's logprobs.
  Call call{.streams = leg.role != Role::prefill &&
                       (job.mode == Mode::tokens ? !job.scores_prompt : job.stream)};
  pin_rank(leg, call);

  JsonWriter json(call.fields);
  json.field("request_id", leg.id)
      .field("model", job.adapter.empty() ? leg.worker.model_name : job.adapter);
  write_stream_fields(json, call.streams, leg.job);
  if (!job.cache_salt.empty()) json.field("cache_salt", job.cache_salt);
  if (job.priority != 0) json.field("priority", job.priority * leg.worker.dialect.priority_sign);
  const std::string hand_off = transfer_params(leg);
  if (!hand_off.empty() && !sends_chat_ids(leg)) json.key("kv_transfer_params").raw(hand_off);
  if (job.mode == Mode::passthrough) {
    write_passthrough(json, leg, call);
  } else if (leg.worker.dialect.has_token_route) {
    write_token_route(json, leg, call);
  } else {
    write_completions_route(json, leg, call);
  }
  return call;
}

void Vllm::add_pooling_fields(const Leg& leg, JsonWriter& json, Call& call) const {
  const Job& job = leg.job;
  const generation::PoolingOptions& options = *job.pooling;
  json.field("request_id", leg.id)
      .field_if_set("truncate_prompt_tokens", options.truncate_prompt_tokens)
      .field_if_set("max_tokens_per_doc", options.max_tokens_per_doc);
  if (!options.instruction.empty())
    insert_value(json.key("instruction"), call, options.instruction);
  if (!job.cache_salt.empty()) json.field("cache_salt", job.cache_salt);
  if (job.priority != 0) json.field("priority", job.priority * leg.worker.dialect.priority_sign);
}

// A connector has no route of its own, so the release rides on the smallest request there is. On
// this route the connector gets it even if the server is too busy to take the request.
std::optional<Call> Vllm::write_release(const Leg& prefill, const Ticket& ticket) const {
  if (ticket.release.empty()) return std::nullopt;
  Call call{.path = "/v1/completions", .streams = false};
  pin_rank(prefill, call);
  JsonWriter json(call.fields);
  json.field("model", prefill.worker.model_name).field("max_tokens", 1);
  json.field("stream", false).key("prompt").raw("[0]");
  json.key("kv_transfer_params").raw(ticket.release);
  return call;
}

// When one of its OpenAI routes refuses a request, vLLM tells prefill to let go. The token route
// does not, so the ticket is sent again in a request that is sure to be refused.
std::optional<Call> Vllm::write_after_refusal(const Leg& decode) const {
  if (!decode.ticket || !decode.ticket->only_a_fetch_frees() || decode.job.mode != Mode::tokens ||
      !decode.worker.dialect.has_token_route)
    return std::nullopt;
  Call call{.path = "/v1/completions", .streams = false};
  pin_rank(decode, call);
  JsonWriter json(call.fields);
  json.field("model", "baton-releases-a-cache").key("prompt").raw("[0]");
  json.key("kv_transfer_params").raw(decode.ticket->json);
  return call;
}

// With bidirectional_kv_xfer, any request that has such parameters is answered with a ticket.
std::optional<Call> Vllm::write_decode_trial(const WorkerFacts& facts) const {
  Call call{.path = "/v1/completions", .streams = false};
  JsonWriter json(call.fields);
  json.field("model", facts.model_name).field("max_tokens", 1);
  json.field("stream", false).key("prompt").raw("[0]");
  json.key("kv_transfer_params").raw(R"({"do_remote_decode":false})");
  return call;
}

}  // namespace baton::engines
