#include "generate_request.h"

#include <algorithm>
#include <array>

#include "baton/base/text.h"

namespace baton::worker {
namespace {

constexpr std::size_t kDefaultNewTokens = 128;

constexpr auto kSamplingKeys = std::to_array<std::string_view>(
    {"max_new_tokens", "min_new_tokens", "temperature", "top_p", "top_k", "min_p",
     "frequency_penalty", "presence_penalty", "repetition_penalty", "stop_token_ids", "ignore_eos",
     "logit_bias", "sampling_seed"});

std::vector<TokenId> read_prompt(const JsonFields& body, const Settings& settings,
                                 const ModelText& text) {
  std::vector<TokenId> prompt = body.token_ids("input_ids", settings.model.vocab_size);
  if (const auto words = body.string("text"); words && prompt.empty()) {
    if (!text.tokenizer)
      body.reject("text", "needs a tokenizer, which this model has not; send input_ids");
    prompt = value_or_throw(text.tokenizer->encode(*words));
    text.tokenizer->add_special_tokens(prompt);
  }
  if (prompt.empty()) body.reject("input_ids", "must hold at least one token");
  if (prompt.size() >= settings.max_input_length()) {
    throw_invalid("the prompt has {} tokens, and this worker takes at most {}", prompt.size(),
                  settings.max_input_length() - 1);
  }
  return prompt;
}

generation::Sampling read_sampling(const JsonFields& body, const Settings& settings,
                                   std::size_t prompt_tokens) {
  generation::Sampling sampling{.max_tokens = kDefaultNewTokens};
  const auto fields = body.object("sampling_params");
  if (!fields) return sampling;

  for (const auto& [key, value] : body["sampling_params"].members()) {
    if (value.is_set() && std::ranges::count(kSamplingKeys, key) == 0) {
      fields->reject(excerpt(key), fmt::format("is not supported; baton-worker takes {}",
                                               comma_list(kSamplingKeys)));
    }
  }
  generation::read_sampling(*fields, settings.model.vocab_size, sampling);
  sampling.seed = fields->integer("sampling_seed", INT64_MIN, INT64_MAX);
  sampling.min_tokens = fields->integer("min_new_tokens", 0).value_or(0);

  // Null asks for all the room there is.
  if ((*fields)["max_new_tokens"].type() == Json::Type::missing) return sampling;
  sampling.max_tokens = fields->integer("max_new_tokens", 1);
  if (prompt_tokens + sampling.max_tokens.value_or(0) > settings.context_tokens) {
    throw_invalid("{} prompt tokens and {} new ones are more than the context of {}", prompt_tokens,
                  *sampling.max_tokens, settings.context_tokens);
  }
  return sampling;
}

void complete(generation::Sampling& sampling, const Settings& settings, std::size_t prompt_tokens) {
  const std::size_t room =
      std::min(settings.context_tokens, settings.capacity_tokens()) - prompt_tokens;
  sampling.max_tokens = std::min(sampling.max_tokens.value_or(room), room);
  if (!sampling.seed) sampling.seed = static_cast<std::int64_t>(random_u64());
  std::ranges::copy(settings.model.eos_ids, std::back_inserter(sampling.stop_token_ids));
  if (sampling.ignore_eos) sampling.stop_token_ids.clear();
}

// As in SGLang, an action of another kind is ignored.
std::optional<FetchHint> read_fetch_hint(const JsonFields& body) {
  const auto hints = body.object("kv_hints");
  if (!hints) return std::nullopt;
  for (const JsonFields& action : hints->objects("actions")) {
    const auto payload = action.object("payload");
    if (action.string("action_type") != "kv.fetch" || !payload) continue;
    const auto source =
        net::Address::parse_url(payload->required_string("source_control_endpoint"), "tcp");
    if (!source) payload->reject("source_control_endpoint", source.error().message);
    FetchHint hint{{source->host, source->port}};
    for (const Json& hash : payload->array("block_hashes")) {
      if (!hash.unsigned_integer()) payload->reject("block_hashes", "must hold unsigned integers");
      hint.page_hashes.push_back(*hash.unsigned_integer());
    }
    return hint;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Bootstrap> read_bootstrap(const JsonFields& body, Role role) {
  if (role != Role::prefill && !body["bootstrap_room"].is_set() && !body["bootstrap_host"].is_set())
    return std::nullopt;
  const auto required = [&](std::string_view key, std::int64_t max) {
    const auto value = body.integer(key, 1, max);
    if (!value)
      body.reject(key, fmt::format("is required by a {} worker in a hand-off", to_string(role)));
    return *value;
  };
  Bootstrap bootstrap{.room = static_cast<std::uint64_t>(required("bootstrap_room", INT64_MAX))};
  if (role != Role::prefill) {
    bootstrap.prefill = {std::string(body.required_string("bootstrap_host")),
                         static_cast<std::uint16_t>(required("bootstrap_port", UINT16_MAX))};
  }
  return bootstrap;
}

Request read_request(const JsonFields& body, const Settings& settings, const ModelText& text) {
  if (body.boolean("return_logprob").value_or(false))
    body.reject("return_logprob", "is not supported by baton-worker");
  if (body.string("lora_path")) body.reject("lora_path", "is not supported by baton-worker");

  Request request{.prompt = read_prompt(body, settings, text)};
  request.hint = read_fetch_hint(body);
  request.sampling = read_sampling(body, settings, request.prompt.size());
  complete(request.sampling, settings, request.prompt.size());

  // The cache has one namespace, so the two keys can be honoured only if they agree.
  const std::string_view extra_key = body.string("extra_key").value_or("");
  request.cache_salt = body.string("cache_salt").value_or("");
  if (!extra_key.empty() && extra_key != request.cache_salt)
    body.reject("extra_key", "must equal cache_salt");
  return request;
}

std::optional<std::size_t> read_rank(const JsonFields& body, std::size_t ranks) {
  const auto last = static_cast<std::int64_t>(ranks) - 1;
  return body.integer("routed_dp_rank", 0, last);
}

}  // namespace baton::worker
