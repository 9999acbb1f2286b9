#include <algorithm>
#include <array>

#include "baton/api/openai_request.h"

namespace baton::api {
namespace {

constexpr std::size_t kMaxStopStrings = 64;
constexpr std::size_t kMaxStopBytes = 1024;
constexpr std::size_t kMaxStopTokens = 1024;
constexpr std::size_t kMaxSaltBytes = 1024;
constexpr std::size_t kDefaultCompletionTokens = 16;  // OpenAI's, on /v1/completions

// False, 0, "", [] and {} ask for nothing.
bool asks_for_something(Json value) {
  if (value.is_array()) return !value.items().empty();
  if (value.is_object()) return !value.members().empty();
  return value.is_set() && value.boolean() != false && value.number() != 0.0 &&
         value.string() != "";
}

void refuse_unsupported(Endpoint endpoint, const JsonFields& body) {
  const auto refuse_if = [&](bool asked, std::string_view key) {
    if (asked) body.reject(key, "is not supported by this server");
  };
  constexpr std::array kUnsupported{"functions",
                                    "logprobs",
                                    "top_logprobs",
                                    "prompt_logprobs",
                                    "echo",
                                    "suffix",
                                    "audio",
                                    "web_search_options",
                                    "structured_outputs",
                                    "guided_json",
                                    "guided_regex",
                                    "guided_choice",
                                    "guided_grammar",
                                    "regex",
                                    "ebnf",
                                    "json_schema",
                                    "use_beam_search",
                                    "bad_words",
                                    "allowed_token_ids",
                                    "truncate_prompt_tokens",
                                    "include_stop_str_in_output",
                                    "no_stop_trim",
                                    "stop_regex",
                                    "lora_path"};
  for (const char* key : kUnsupported) refuse_if(asks_for_something(body[key]), key);

  // Tools can be shown to the model, but calls in its reply are not parsed.
  refuse_if(asks_for_something(body["tools"]) && body["tool_choice"].string() != "none", "tools");
  // On /v1/completions, 0 asks for the chosen token's logprob.
  refuse_if(endpoint == Endpoint::completions && body["logprobs"].number() == 0.0, "logprobs");
  refuse_if(body["tool_choice"].is_object() || body["tool_choice"].string() == "required",
            "tool_choice");
  if (const auto format = body.object("response_format")) {
    refuse_if(format->required_string("type") != "text", "response_format");
  }
  for (const char* key : {"n", "best_of"}) {
    if (body.integer(key, 1) > 1) body.reject(key, "above 1 is not supported by this server");
  }
}

std::vector<std::string> read_stop_strings(const JsonFields& body) {
  const Json field = body["stop"];
  if (!field.is_set()) return {};
  const std::vector<Json> items = field.is_array() ? field.items() : std::vector{field};
  std::vector<std::string> stops;
  for (const Json& item : items) {
    const auto text = item.string();
    if (!text || text->size() > kMaxStopBytes || items.size() > kMaxStopStrings) {
      body.reject("stop",
                  fmt::format("must be a string, or a list of up to {}, of at most {} bytes",
                              kMaxStopStrings, kMaxStopBytes));
    }
    if (!text->empty()) stops.emplace_back(*text);
  }
  return stops;
}

generation::Sampling read_sampling(Endpoint endpoint, const JsonFields& body,
                                   const chat::Model& model) {
  generation::Sampling sampling = model.config().defaults;
  generation::read_sampling(body, model.vocab_size(), sampling);
  sampling.seed = body.integer("seed", INT64_MIN, INT64_MAX);

  sampling.max_tokens = body.integer("max_completion_tokens", 1);
  if (!sampling.max_tokens) sampling.max_tokens = body.integer("max_tokens", 1);
  if (!sampling.max_tokens && endpoint == Endpoint::completions)
    sampling.max_tokens = kDefaultCompletionTokens;
  const auto most = static_cast<std::int64_t>(sampling.max_tokens.value_or(JsonFields::kMaxInt));
  sampling.min_tokens = body.integer("min_tokens", 0, most).value_or(0);

  if (sampling.stop_token_ids.size() > kMaxStopTokens) {
    body.reject("stop_token_ids", fmt::format("must have at most {} entries", kMaxStopTokens));
  }
  if (!sampling.ignore_eos) {
    std::ranges::copy(model.config().eos_ids, std::back_inserter(sampling.stop_token_ids));
  }
  return sampling;
}

}  // namespace

std::string_view read_cache_salt(const JsonFields& body) {
  const std::string_view salt = body.string("cache_salt").value_or("");
  if (salt.size() > kMaxSaltBytes) {
    body.reject("cache_salt", fmt::format("must be at most {} bytes", kMaxSaltBytes));
  }
  return salt;
}

RequestOptions read_options(Endpoint endpoint, const JsonFields& body, const chat::Model& model) {
  refuse_unsupported(endpoint, body);

  RequestOptions options;
  options.sampling = read_sampling(endpoint, body, model);
  options.text = {.stop_strings = read_stop_strings(body),
                  .skip_special_tokens = body.boolean("skip_special_tokens").value_or(true),
                  .continues_prompt = endpoint == Endpoint::completions ||
                                      body.boolean("continue_final_message").value_or(false)};
  options.cache_salt = read_cache_salt(body);
  options.stream = body.boolean("stream").value_or(false);
  if (const auto stream_options = body.object("stream_options")) {
    options.include_usage = stream_options->boolean("include_usage").value_or(false);
  }
  return options;
}

}  // namespace baton::api
