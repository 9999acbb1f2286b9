#include "requests.h"

#include <algorithm>

namespace baton::engines {

std::vector<std::string_view> Call::body(const Job& job) const {
  std::vector<std::string_view> parts;
  parts.reserve(4 + prompt.size() + 2 * insertions.size());
  parts.assign({"{", job.client_fields});
  std::size_t done = 0;
  for (const auto& [at, text] : insertions) {
    parts.insert(parts.end(), {std::string_view(fields).substr(done, at - done), text});
    done = at;
  }
  parts.push_back(std::string_view(fields).substr(done));
  parts.insert(parts.end(), prompt.begin(), prompt.end());
  parts.push_back(closing);
  return parts;
}

std::optional<std::size_t> output_limit(const Leg& leg) {
  if (leg.job.keeps_limit_from_engine) return std::nullopt;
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

void write_common_sampling(JsonWriter& json, const generation::Sampling& sampling, int no_top_k,
                           std::span<const TokenId> stop_tokens) {
  write_distribution(json, sampling, no_top_k);
  json.field("ignore_eos", sampling.ignore_eos).field("stop_token_ids", stop_tokens);
  if (sampling.logit_bias.empty()) return;
  json.key("logit_bias").begin_object();
  for (const auto& [token, bias] : sampling.logit_bias) json.field(std::to_string(token), bias);
  json.end_object();
}

void write_stream_fields(JsonWriter& json, bool streams, const Job& job) {
  json.field("stream", streams);
  if (!streams) return;
  json.key("stream_options").begin_object().field("include_usage", true);
  if (job.mode == Mode::passthrough && job.has_running_usage)
    json.field("continuous_usage_stats", true);
  json.end_object();
}

void write_client_limits(JsonWriter& json, const generation::Sampling& sampling) {
  json.field_if_set("max_tokens", sampling.max_tokens);
  if (sampling.min_tokens > 0) json.field("min_tokens", sampling.min_tokens);
}

bool has_field(const Job& job, std::string_view field) {
  return std::ranges::count(job.special_fields, field) > 0;
}

// An echo needs the prompt's text.
bool engine_must_render(const Job& job) {
  return has_field(job, "echo");
}

bool sends_chat_ids(const Leg& leg) {
  const Job& job = leg.job;
  return job.mode == Mode::passthrough && job.is_chat && !job.ids.empty() &&
         leg.worker.dialect.takes_chat_ids && !engine_must_render(job);
}

void insert_value(JsonWriter& writer, Call& call, std::string_view json) {
  writer.raw("");
  call.insertions.emplace_back(call.fields.size(), json);
}

void insert_url(JsonWriter& writer, Call& call, const Image& image) {
  writer.value("");
  call.insertions.emplace_back(call.fields.size() - 1, image.url);
}

void end_with_prompt(JsonWriter& json, Call& call, std::string_view key, std::string_view prompt) {
  json.key(key);
  call.prompt = {prompt};
}

void end_with_prompt(JsonWriter& json, Call& call, std::string_view key, const PromptIds& ids) {
  json.key(key);
  call.prompt = ids.json();
}

}  // namespace baton::engines
