#include "baton/base/json_writer.h"
#include "baton/engines/sglang.h"

namespace baton::engines::sglang {
namespace {

// Only keys that SGLang knows: any other makes it fail the request without saying why.
void write_sampling(JsonWriter& json, const generation::Sampling& sampling) {
  json.begin_object()
      .field("max_new_tokens", sampling.max_tokens)  // left out, it would be 128
      .field("temperature", sampling.temperature)
      .field("top_p", sampling.top_p)
      .field_if_set("top_k", sampling.top_k)
      .field("min_p", sampling.min_p)
      .field("frequency_penalty", sampling.frequency_penalty)
      .field("presence_penalty", sampling.presence_penalty)
      .field("repetition_penalty", sampling.repetition_penalty)
      .field_if_set("sampling_seed", sampling.seed)
      .field("ignore_eos", sampling.ignore_eos)
      .field("stop_token_ids", sampling.stop_token_ids);
  if (sampling.min_tokens > 0) json.field("min_new_tokens", sampling.min_tokens);
  if (!sampling.logit_bias.empty()) {
    json.key("logit_bias").begin_object();
    for (const auto& [token, bias] : sampling.logit_bias) json.field(std::to_string(token), bias);
    json.end_object();
  }
  json.end_object();
}

}  // namespace

std::uint64_t choose_room(std::uint64_t random, std::size_t prefill_rank, std::size_t ranks) {
  constexpr std::uint64_t kLimit = std::uint64_t{1} << 62;
  return (1 + random % (kLimit / ranks)) * ranks + prefill_rank;
}

std::string write_body_start(const LegRequest& leg) {
  std::string body;
  JsonWriter json(body);
  json.begin_object().field("rid", leg.id).field("stream", true);
  write_sampling(json.key("sampling_params"), leg.sampling);
  json.field_if_set("routed_dp_rank", leg.rank);
  if (!leg.cache_salt.empty()) {
    // Before v0.5.18 only extra_key keeps caches apart.
    json.field("cache_salt", leg.cache_salt).field("extra_key", leg.cache_salt);
  }
  if (leg.rendezvous) {
    json.field("bootstrap_host", leg.rendezvous->prefill_host)
        .field("bootstrap_port", leg.rendezvous->prefill_port)
        .field("bootstrap_room", leg.rendezvous->room)
        .field_if_set("disagg_prefill_dp_rank", leg.rendezvous->prefill_rank);
  }
  json.key("input_ids");
  return body;
}

std::string write_abort(std::string_view leg_id) {
  std::string body;
  JsonWriter(body).begin_object().field("rid", leg_id).end_object();
  return body;
}

}  // namespace baton::engines::sglang
