#include "baton/engines/passthrough.h"

#include <algorithm>
#include <array>
#include <set>

#include "baton/base/budget.h"
#include "baton/base/json_writer.h"

#include "digest.h"
#include "special_fields.h"

namespace baton::engines {
namespace {

enum class Carrier {
  either_mode,
  passthrough,
  one_worker,  // passthrough on a `both` worker: a hand-off carries one sample, and no prompt
               // scores
};

// A field that changes the result. SGLang and vLLM ignore one that they do not know, so each
// adapter lists those that its engine honours.
struct Special {
  std::string_view name;
  Carrier carrier = Carrier::passthrough;
  std::string_view neutral;  // as JSON, if it is not one of false, 0, "", [] and {}
};

using enum Carrier;

constexpr auto kSpecials = std::to_array<Special>({{"tools", either_mode},
                                                   {"tool_choice", either_mode},
                                                   {"functions"},
                                                   {"function_call", passthrough, R"("none")"},
                                                   {"audio"},
                                                   {"web_search_options"},
                                                   {"suffix"},
                                                   {"n", either_mode, "1"},
                                                   {"best_of", one_worker, "1"},
                                                   {"use_beam_search", one_worker},
                                                   {"echo", one_worker},
                                                   {"prompt_logprobs", one_worker, "null"},
                                                   {"logprob_token_ids"},
                                                   {"return_token_ids"},
                                                   {"return_tokens_as_token_ids"},
                                                   {"bad_words"},
                                                   {"allowed_token_ids"},
                                                   {"repetition_detection"},
                                                   {"thinking_token_budget", passthrough, "null"},
                                                   {"truncate_prompt_tokens"},
                                                   {"include_reasoning", either_mode, "true"},
                                                   {"watermarking", passthrough, "null"},
                                                   {"include_stop_str_in_output"},
                                                   {"chat_template"},
                                                   {"prompt_embeds"},
                                                   {"structural_tag"},
                                                   {"watermark"},
                                                   {"custom_params"},
                                                   {"return_hidden_states"},
                                                   {"return_prompt_token_ids"},
                                                   {"vllm_xargs"},
                                                   {"no_stop_trim"},
                                                   {"stop_regex"},
                                                   {"custom_logit_processor"},
                                                   {"session_params"},
                                                   {"structured_outputs", either_mode},
                                                   {"guided_json", either_mode},
                                                   {"guided_regex", either_mode},
                                                   {"guided_choice", either_mode},
                                                   {"guided_grammar", either_mode},
                                                   {"regex", either_mode},
                                                   {"ebnf", either_mode},
                                                   {"json_schema", either_mode},
                                                   {"documents", either_mode},
                                                   {"add_generation_prompt", either_mode, "true"},
                                                   {"add_special_tokens", either_mode}});

constexpr auto kRecent = std::to_array<std::string_view>(
    {"thinking_token_budget", "logprob_token_ids", "bad_words", "watermarking", "return_token_ids",
     "return_prompt_token_ids", "watermark"});

// These would replace the prompt that we routed, or the cache or adapter that we chose.
constexpr auto kForbidden = std::to_array<std::string_view>(
    {"input_ids", "prompt_token_ids", "prompt_token_ids_b64", "extra_key", "lora_request"});

constexpr auto kNotPassedOn = std::to_array<std::string_view>(
    {// The hand-off, which names hosts for an engine to dial.
     "rid", "request_id", "routed_dp_rank", "data_parallel_rank", "disagg_prefill_dp_rank",
     "bootstrap_host", "bootstrap_port", "bootstrap_room", "bootstrap_pair_key", "decode_tp_size",
     "kv_transfer_params", "kv_hints", "ec_transfer_params", "disaggregated_params",
     "conversation_params",
     // Attachments outside the messages, where we do not check them.
     "image_data", "audio_data", "video_data", "multi_modal_data", "multi_modal_uuids", "mm_hashes",
     "mm_content_hashes",
     // Written for each leg.
     "model", "stream", "stream_options", "max_tokens", "max_completion_tokens", "min_tokens",
     "seed", "priority", "cache_salt", "lora_path", "temperature", "top_p", "top_k", "min_p",
     "frequency_penalty", "presence_penalty", "repetition_penalty", "prompt",
     // OpenAI's fields that change no result, and that TensorRT-LLM would refuse.
     "store", "metadata", "service_tier", "prompt_cache_key", "prompt_cache_retention",
     "safety_identifier"});

// Spares writing a large value out just to compare it.
bool is_neutral(Json value, std::string_view neutral) {
  if (!value.is_set()) return true;
  if (value.is_array()) return value.items().empty();
  if (value.is_object()) return value.members().empty();
  if (!neutral.empty()) return value.text() == neutral;
  return value.boolean() == false || value.number() == 0.0 || value.string() == "";
}

// A few fields' neutral value depends on others.
bool asks_for_something(const Special& field, const JsonFields& body, bool is_chat) {
  const Json value = body[field.name];
  const auto choice = body["tool_choice"].string();
  if (field.name == "tools" && choice == "none") return false;  // they are only shown to the model
  if (field.name == "tool_choice") return value.is_object() || choice == "required";
  if (field.name == "add_special_tokens") return value.boolean() == is_chat;
  if (field.name == "add_generation_prompt" && body["continue_final_message"].boolean() == true)
    return false;
  return !is_neutral(value, field.neutral);
}

void refuse_forbidden(const JsonFields& body) {
  for (const std::string_view name : kForbidden) {
    if (!is_neutral(body[name], "")) body.reject(name, "is not supported by this server");
  }
  // vLLM merges these into the same place as the hand-off's fields.
  for (const auto& [key, value] : body["vllm_xargs"].members()) {
    if (key.ends_with("_transfer_params") || key == "kv_cache_report_mode")
      body.reject("vllm_xargs", "cannot set what belongs to the hand-off or to KV events");
  }
}

}  // namespace

SpecialFields find_special_fields(const JsonFields& body, bool is_chat) {
  refuse_forbidden(body);
  if (!is_chat && !is_neutral(body["tools"], "")) body.reject("tools", "needs a chat");
  SpecialFields found;
  for (const Special& field : kSpecials) {
    if (!asks_for_something(field, body, is_chat)) continue;
    const auto honours = [&](const Adapter* engine) {
      return engine->honours(field.name, true) || engine->honours(field.name, false);
    };
    if (field.carrier != either_mode && std::ranges::none_of(Adapter::all(), honours))
      body.reject(field.name, "is not supported by this server");
    found.names.push_back(field.name);
    const bool is_ours = field.carrier == either_mode || (field.name == "echo" && !is_chat);
    if (!is_ours && !found.beyond_tokens_mode) found.beyond_tokens_mode = field.name;
  }
  return found;
}

bool is_recent(std::string_view field) {
  return std::ranges::count(kRecent, field) > 0;
}

std::optional<std::string> why_not_honoured(std::string_view field, bool is_chat,
                                            const Adapter& engine, Role role) {
  const Special& special = *std::ranges::find(kSpecials, field, &Special::name);
  if (!engine.honours(field, is_chat)) {
    return fmt::format("{} would not apply it on its {} route", engine.traits.name,
                       is_chat ? "chat" : "completions");
  }
  if ((special.carrier == one_worker || field == "n") && role != Role::both)
    return "it cannot be split between a prefill and a decode worker";
  return std::nullopt;
}

std::string write_client_fields(const JsonFields& body, const FieldWriter& write_value) {
  // Of a key that comes twice we read the first, and an engine would read the last.
  std::set<std::string_view> left_out(kNotPassedOn.begin(), kNotPassedOn.end());
  left_out.insert(kForbidden.begin(), kForbidden.end());
  // vLLM takes even an empty one for the client's own template.
  if (is_neutral(body["chat_template"], "")) left_out.insert("chat_template");
  // vLLM refuses an empty list of tools, and a choice among none.
  if (is_neutral(body["tools"], "")) {
    left_out.insert({"tools", "parallel_tool_calls"});
    const auto choice = body["tool_choice"].string();
    if (choice == "auto" || choice == "none") left_out.insert("tool_choice");
  }

  std::string fields;
  for (const auto& [key, value] : body.json().members()) {
    // Null stands for the default, and TensorRT-LLM refuses it in places.
    if (!left_out.insert(key).second || !value.is_set()) continue;
    Budget::spend(16);
    Budget::take_memory(64);
    JsonWriter(fields).key(key).raw(write_value(key, value));
    fields += ',';
  }
  return fields;
}

std::string scoped_uuid(std::string_view uuid, std::string_view tenant, std::string_view salt) {
  Budget::spend(32);
  return sha256_hex(fmt::format("{}:{}{}:{}{}", tenant.size(), tenant, salt.size(), salt, uuid));
}

}  // namespace baton::engines
