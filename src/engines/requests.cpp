#include "requests.h"

#include <algorithm>

namespace baton::engines {

std::size_t output_limit(const Leg& leg) {
  return leg.job.sampling.max_tokens.value_or(leg.attempt.output_room);
}

std::optional<std::int64_t> sample_seed(const Leg& leg) {
  const std::optional<std::int64_t> seed = leg.job.sampling.seed;
  if (!seed) return std::nullopt;
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(*seed) + leg.attempt.sample);
}

std::string_view openai_path(const Job& job) {
  return job.is_chat ? "/v1/chat/completions" : "/v1/completions";
}

void write_distribution(JsonWriter& json, const generation::Sampling& sampling, int no_top_k) {
  json.field("temperature", sampling.temperature)
      .field("top_p", sampling.top_p)
      .field("top_k", sampling.top_k ? static_cast<std::int64_t>(*sampling.top_k) : no_top_k)
      .field("min_p", sampling.min_p)
      .field("frequency_penalty", sampling.frequency_penalty)
      .field("presence_penalty", sampling.presence_penalty)
      .field("repetition_penalty", sampling.repetition_penalty);
}

void write_common_sampling(JsonWriter& json, const generation::Sampling& sampling, int no_top_k) {
  write_distribution(json, sampling, no_top_k);
  json.field("ignore_eos", sampling.ignore_eos).field("stop_token_ids", sampling.stop_token_ids);
  if (sampling.logit_bias.empty()) return;
  json.key("logit_bias").begin_object();
  for (const auto& [token, bias] : sampling.logit_bias) json.field(std::to_string(token), bias);
  json.end_object();
}

void write_stream_fields(JsonWriter& json, bool streams) {
  json.field("stream", streams);
  if (streams) json.key("stream_options").raw(R"({"include_usage":true})");
}

void write_client_limits(JsonWriter& json, const generation::Sampling& sampling) {
  json.field_if_set("max_tokens", sampling.max_tokens);
  if (sampling.min_tokens > 0) json.field("min_tokens", sampling.min_tokens);
}

bool sends_chat_ids(const Leg& leg) {
  // SGLang's two fields change the prompt in ways that we do not follow.
  const auto changes_prompt = [](std::string_view field) {
    return field == "thinking" || field == "reasoning";
  };
  const Job& job = leg.job;
  return job.mode == Mode::passthrough && job.is_chat && !job.ids_json.empty() &&
         leg.worker.dialect.takes_chat_ids &&
         std::ranges::none_of(job.special_fields, changes_prompt);
}

void end_with_prompt(JsonWriter& json, Call& call, std::string_view key, std::string_view prompt) {
  json.key(key);
  call.prompt = prompt;
}

}  // namespace baton::engines
