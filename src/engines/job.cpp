#include "baton/engines/job.h"

#include <algorithm>

#include "digest.h"
#include "special_fields.h"

namespace baton::engines {
namespace {

// vLLM's limits, which are the tightest.
constexpr std::size_t kMaxSaltBytes = 128;
constexpr std::string_view kForbiddenInSalt{"@/\\\0", 4};
constexpr std::string_view kDigestMark = "baton-";

struct Need {
  Feature feature;
  std::string_view field;
};

std::vector<Need> pooling_needs(const Job& job) {
  const generation::PoolingOptions& options = *job.pooling;
  std::vector<Need> needs;
  if (job.task == generation::Task::rerank) needs.push_back({Feature::rerank, "model"});
  if (job.salted) needs.push_back({Feature::pooling_salt, "cache_salt"});
  if (options.truncate_prompt_tokens)
    needs.push_back({Feature::truncation, "truncate_prompt_tokens"});
  if (options.max_tokens_per_doc) needs.push_back({Feature::truncation, "max_tokens_per_doc"});
  if (options.add_special_tokens == false)
    needs.push_back({Feature::bare_text, "add_special_tokens"});
  return needs;
}

std::vector<Need> needs_of(const Job& job, Role role) {
  if (job.pooling) return pooling_needs(job);
  const generation::Sampling& sampling = job.sampling;
  const bool tokens = job.mode == Mode::tokens;
  std::vector<Need> needs;
  const auto add_if = [&](bool needed, Feature feature, std::string_view field) {
    if (needed) needs.push_back({feature, field});
  };
  add_if(!tokens, Feature::passthrough, job.passthrough_cause);
  add_if(!job.adapter.empty(), Feature::adapters, "model");
  add_if(sampling.logprobs.has_value(), Feature::logprobs, "logprobs");
  add_if(tokens && sampling.logprobs, Feature::token_logprobs, "logprobs");
  if (tokens && !job.images.empty()) needs.push_back({Feature::images, job.images[0].field});
  add_if(tokens && job.scores_prompt, Feature::prompt_logprobs, "echo");
  add_if(tokens && job.scores_prompt && role == Role::prefill, Feature::answer_on_prefill, "echo");
  const Feature passed_salt = job.is_chat ? Feature::chat_salt : Feature::completion_salt;
  add_if(job.salted, tokens ? Feature::token_salt : passed_salt, "cache_salt");
  if (const auto& constraint = sampling.constraint) {
    needs.push_back({Feature::constraints, constraint->field});
    add_if(tokens && constraint->is_composed, Feature::composed_constraints, constraint->field);
  }
  const auto has = [&](std::string_view field) {
    return !tokens && std::ranges::count(job.special_fields, field) > 0;
  };
  add_if(has("tools"), Feature::tool_calls, "tools");
  add_if(has("tool_choice"), Feature::forced_call, "tool_choice");
  add_if(has("tool_choice") && role == Role::prefill, Feature::forced_call_on_prefill,
         "tool_choice");
  add_if(has("n"), Feature::several_samples, "n");
  for (const std::string_view field : job.special_fields)
    add_if(!tokens && is_recent(field), Feature::recent_fields, field);
  add_if(sampling.min_p > 0, Feature::min_p, "min_p");
  add_if(sampling.min_tokens > 0, Feature::min_tokens, "min_tokens");
  add_if(sampling.frequency_penalty != 0, Feature::penalties, "frequency_penalty");
  add_if(sampling.presence_penalty != 0, Feature::penalties, "presence_penalty");
  add_if(sampling.repetition_penalty != 1, Feature::penalties, "repetition_penalty");
  add_if(!sampling.logit_bias.empty(), Feature::logit_bias, "logit_bias");
  add_if(sampling.temperature > kUsualTemperature, Feature::high_temperature, "temperature");
  // Only the engine can hold a stop token back until min_tokens.
  add_if(sampling.stop_token_ids.size() > kUsualStopTokens && (!tokens || sampling.min_tokens > 0),
         Feature::many_stop_tokens, "stop_token_ids");
  add_if(job.stop_strings.size() > kUsualStopStrings && !tokens, Feature::many_stop_strings,
         "stop");
  return needs;
}

Error refusal(std::string_view field, std::string_view reason) {
  return {.kind = ErrorKind::invalid,
          .message = fmt::format("'{}' cannot be honoured: {}", field, reason),
          .param = std::string(field)};
}

}  // namespace

std::size_t Job::bytes() const {
  std::size_t sum = IdSegment::bytes_for(ids.size()) + client_fields.size() + client_prompt.size();
  for (const Image& image : images) sum += image.url.size();
  return sum;
}

std::string engine_salt(std::string_view client_salt, std::string_view adapter,
                        std::string_view tenant) {
  // A salt that looks like a digest is digested too, so that it cannot pose as another's.
  const bool usable = client_salt.size() <= kMaxSaltBytes &&
                      !client_salt.starts_with(kDigestMark) &&
                      client_salt.find_first_of(kForbiddenInSalt) == std::string_view::npos;
  if (usable && adapter.empty() && tenant.empty()) return std::string(client_salt);
  std::string all = tenant.empty() ? "" : fmt::format("tenant {}:{}", tenant.size(), tenant);
  all += fmt::format("{}:{}{}", adapter.size(), adapter, client_salt);
  return fmt::format("{}{}", kDigestMark, sha256_hex(all));
}

std::optional<Error> why_not(const Job& job, const Adapter& engine, Role role,
                             const WorkerFacts& facts) {
  if (!job.adapter.empty() &&
      std::ranges::count(facts.adapters, job.adapter, &LoraAdapter::name) == 0) {
    return refusal("model", "the adapter is not loaded on a `both` worker, nor on a whole pair");
  }
  for (const Need& need : needs_of(job, role)) {
    const auto lack = facts.lacks.find(need.feature);
    if (lack != facts.lacks.end()) return refusal(need.field, lack->second);
  }
  if (job.scores_prompt && role == Role::prefill && job.sampling.max_tokens > 1U)
    return refusal("echo", "with logprobs it needs a `both` worker, or a max_tokens of 0 or 1");
  if (job.mode == Mode::tokens) return std::nullopt;
  for (const std::string_view field : job.special_fields) {
    if (const auto reason = why_not_honoured(field, job.is_chat, engine, role))
      return refusal(field, *reason);
  }
  return std::nullopt;
}

}  // namespace baton::engines
