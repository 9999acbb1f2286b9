#include <algorithm>

#include "constraints.h"
#include "readers.h"

namespace baton::api {
namespace {

constexpr std::size_t kMaxStopStrings = 64;
constexpr std::size_t kMaxStopBytes = 1024;
constexpr std::size_t kMaxStopTokens = 1024;
constexpr std::size_t kMaxSaltBytes = 1024;
constexpr std::int64_t kMaxAlternatives = 20;
constexpr std::int64_t kMaxSamples = 128;
constexpr std::size_t kDefaultCompletionTokens = 16;  // OpenAI's, on /v1/completions

std::optional<std::size_t> read_logprobs(bool is_chat, const JsonFields& body) {
  if (!is_chat) {
    // Some clients write "off" as they would for a chat.
    if (body["logprobs"].boolean() == false) return std::nullopt;
    return body.integer("logprobs", 0, kMaxAlternatives);
  }
  const std::size_t alternatives = body.integer("top_logprobs", 0, kMaxAlternatives).value_or(0);
  if (body.boolean("logprobs").value_or(false)) return alternatives;
  if (alternatives > 0) body.reject("top_logprobs", "needs 'logprobs' to be true");
  return std::nullopt;
}

}  // namespace

std::vector<std::string> read_stop_strings(const JsonFields& body, std::string_view key) {
  const Json field = body[key];
  if (!field.is_set()) return {};
  const std::vector<Json> items = field.is_array() ? field.items() : std::vector{field};
  std::vector<std::string> stops;
  for (const Json& item : items) {
    const auto text = item.string();
    if (!text || text->size() > kMaxStopBytes || items.size() > kMaxStopStrings) {
      body.reject(key, fmt::format("must be a string, or a list of up to {}, of at most {} bytes",
                                   kMaxStopStrings, kMaxStopBytes));
    }
    if (!text->empty()) stops.emplace_back(*text);
  }
  return stops;
}

std::string_view read_cache_salt(const JsonFields& body) {
  const std::string_view salt = body.string("cache_salt").value_or("");
  if (salt.size() > kMaxSaltBytes) {
    body.reject("cache_salt", fmt::format("must be at most {} bytes", kMaxSaltBytes));
  }
  return salt;
}

Options read_common_options(const JsonFields& body, const chat::Model& model,
                            std::optional<std::size_t> max_tokens) {
  Options options{.sampling = model.config().defaults,
                  .cache_salt = std::string(read_cache_salt(body)),
                  .priority = body.integer("priority", -JsonFields::kMaxInt).value_or(0),
                  .stream = body.boolean("stream").value_or(false)};
  generation::Sampling& sampling = options.sampling;
  generation::read_sampling(body, model.vocab_size(), sampling);
  sampling.seed = body.integer("seed", INT64_MIN, INT64_MAX);
  sampling.max_tokens = max_tokens;
  const auto most = static_cast<std::int64_t>(max_tokens.value_or(JsonFields::kMaxInt));
  sampling.min_tokens = body.integer("min_tokens", 0, most).value_or(0);
  if (sampling.stop_token_ids.size() > kMaxStopTokens)
    body.reject("stop_token_ids", fmt::format("must have at most {} entries", kMaxStopTokens));
  if (!sampling.ignore_eos)
    std::ranges::copy(model.config().eos_ids, std::back_inserter(sampling.stop_token_ids));
  return options;
}

// It reads the fields that tokens mode carries, and ignores the rest.
Options read_openai_options(bool is_chat, const JsonFields& body, const chat::Model& model) {
  std::optional<std::size_t> max_tokens = body.integer("max_completion_tokens", 1);
  if (!max_tokens) max_tokens = body.integer("max_tokens", is_chat ? 1 : 0);
  if (!max_tokens && !is_chat) max_tokens = kDefaultCompletionTokens;
  // Not every engine can give no token, so it is asked for one.
  Options options = read_common_options(body, model, max_tokens == 0U ? 1 : max_tokens);
  options.echoes_prompt = !is_chat && body.boolean("echo").value_or(false);
  options.sampling.logprobs = read_logprobs(is_chat, body);
  options.sampling.constraint = read_constraint(body);
  options.text = {
      .stop_strings = read_stop_strings(body, "stop"),
      .skip_special_tokens = body.boolean("skip_special_tokens").value_or(true),
      .continues_prompt = !is_chat || body.boolean("continue_final_message").value_or(false),
      // Evaluation harnesses drop the last logprob as the output's, so a stop token needs one too.
      .scores_stop_token = options.echoes_prompt,
      .is_unwanted = max_tokens == 0U};
  options.choices = body.integer("n", 1, kMaxSamples).value_or(1);
  options.shows_reasoning =
      body.boolean("include_reasoning").value_or(body["reasoning"]["exclude"].boolean() != true);
  if (const auto stream_options = body.object("stream_options")) {
    options.include_usage = stream_options->boolean("include_usage").value_or(false);
    options.has_running_usage =
        stream_options->boolean("continuous_usage_stats") == true && options.include_usage;
  }
  return options;
}

}  // namespace baton::api
