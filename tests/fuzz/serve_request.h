#pragma once

#include <string>

#include "baton/api/forwarding.h"
#include "baton/api/openai_request.h"
#include "baton/api/protocol.h"
#include "baton/api/tokenize.h"
#include "baton/engines/passthrough.h"

#include "support/byte_model.h"

// What the daemon does with a request's body, short of routing it.
namespace baton::fuzz {

// Chat, completions, Responses, Messages, /tokenize and /detokenize.
inline constexpr std::size_t kRoutes = 6;
inline constexpr std::size_t kMessagesRoute = 3;

// Is shown each piece of JSON that is written on the way.
using JsonCheck = void (*)(const std::string&);

// In our own template, in Harmony and in DeepSeek's format.
inline std::vector<std::unique_ptr<chat::Model>> load_own_models() {
  std::vector<std::unique_ptr<chat::Model>> models;
  models.push_back(chat::load_byte_model(
      {"<|im_start|>", "<|im_end|>"},
      {.template_file = BATON_SOURCE_DIR "/tests/fuzz/corpus/template/chat"}));
  models.push_back(chat::load_byte_model({"<|start|>", "<|return|>", "<|channel|>", "<|message|>",
                                          "<|end|>", "<|call|>", "<|constrain|>"},
                                         {.format = chat::FormatKind::harmony}));
  models.push_back(chat::load_byte_model(
      {"<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>", "<｜User｜>", "<｜Assistant｜>"},
      {.format = chat::FormatKind::deepseek_v32}));
  return models;
}

inline void read_body(api::Endpoint endpoint, const JsonFields& body, const chat::Model& model,
                      JsonCheck check) {
  engines::find_special_fields(body, endpoint == api::Endpoint::chat);
  const api::ForwardingRules rules{
      .control_tokens = model.guarded_tokens(),
      .scope_uuid = [](std::string_view uuid) { return engines::scoped_uuid(uuid, "", ""); }};
  const auto fields = catching([&] {
    return engines::write_client_fields(body, [&](std::string_view key, Json value) {
      return api::write_forwarded_field(key, value, rules);
    });
  });
  if (fields) check('{' + *fields + R"("last":0})");
  const api::RequestOptions options = api::read_options(endpoint, body, model);
  api::read_prompts(endpoint, body, model, "", options.sampling.constraint);
}

inline void read_translation(const api::Translation& translation, const chat::Model& model,
                             JsonCheck check) {
  check(translation.chat_body);
  JsonParser parser;
  const JsonFields body(value_or_throw(parser.parse(translation.chat_body)));
  read_body(api::Endpoint::chat, body, model, check);
}

// Throws a Failure if it is refused.
inline void serve_request(std::size_t route, std::string_view text, const chat::Model& model,
                          JsonCheck check) {
  JsonParser parser;
  const JsonFields body(value_or_throw(parser.parse(text)));
  switch (route) {
    case 0:
      return read_body(api::Endpoint::chat, body, model, check);
    case 1:
      return read_body(api::Endpoint::completions, body, model, check);
    case 2:
      return read_translation(api::translate_responses(body, model), model, check);
    case kMessagesRoute:
      return read_translation(api::translate_messages(body, model, api::OutputLimit::required),
                              model, check);
    case 4:
      return check(api::tokenize(body, model, ""));
    default:
      return check(api::detokenize(body, model, ""));
  }
}

}  // namespace baton::fuzz
