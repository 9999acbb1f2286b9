#pragma once

#include <string>

#include "baton/api/forwarding.h"
#include "baton/api/images.h"
#include "baton/api/prompts.h"
#include "baton/api/stored_responses.h"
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

// In our own template, in Harmony, in DeepSeek's formats, and with Kimi's tool declarations.
inline std::vector<std::unique_ptr<chat::Model>> load_own_models() {
  std::vector<std::unique_ptr<chat::Model>> models;
  models.push_back(chat::load_byte_model(
      {"<|im_start|>", "<|im_end|>"},
      {.template_file = BATON_SOURCE_DIR "/tests/fuzz/corpus/template/chat"}));
  models.push_back(chat::load_byte_model({"<|start|>", "<|return|>", "<|channel|>", "<|message|>",
                                          "<|end|>", "<|call|>", "<|constrain|>"},
                                         {.format = chat::FormatKind::harmony}));
  for (const auto format : {chat::FormatKind::deepseek_v32, chat::FormatKind::deepseek_v4}) {
    models.push_back(chat::load_byte_model(
        {"<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>", "<｜User｜>", "<｜Assistant｜>"},
        {.format = format}));
  }
  models.push_back(chat::load_byte_model(
      {}, {.template_file = BATON_SOURCE_DIR "/tests/fuzz/corpus/template/typescript_tools"}));
  return models;
}

inline void read_body(api::Protocol protocol, JsonFields body, const chat::Model& model,
                      JsonCheck check) {
  if (protocol == api::Protocol::responses) {
    api::read_store_needs(body);
    check(api::to_array(api::resolve_input(body, {})));
  }
  api::Request request = api::read_request(protocol, body, model);
  const api::ForwardingRules rules{
      .control_tokens = model.guarded_tokens(),
      .scope_uuid = [](std::string_view uuid) { return engines::scoped_uuid(uuid, "", ""); }};
  JsonParser parser;
  if (api::engines_speak(protocol))
    engines::find_special_fields(body, protocol == api::Protocol::chat);
  const auto fields = catching([&] {
    std::optional<std::string> chat;
    if (!api::engines_speak(protocol)) chat = api::write_as_chat(request, body, false);
    if (protocol == api::Protocol::chat && request.input)
      chat = api::write_amended_chat(*request.input, body);
    if (chat) {
      check(*chat);
      body = JsonFields(value_or_throw(parser.parse(*chat)));
    }
    return engines::write_client_fields(body, [&](std::string_view key, Json value) {
      return api::write_forwarded_field(key, value, rules);
    });
  });
  if (fields) check('{' + *fields + R"("last":0})");
  if (!request.input) throw Failure(request.input.error());
  if (request.input->conversation) api::read_inline_images(*request.input, body, {1 << 20});
  api::make_prompts(*request.input, model, "", request.options.sampling.constraint);
}

// Throws a Failure if it is refused.
inline void serve_request(std::size_t route, std::string_view text, const chat::Model& model,
                          JsonCheck check) {
  JsonParser parser;
  const JsonFields body(value_or_throw(parser.parse(text)));
  if (route <= kMessagesRoute)
    return read_body(static_cast<api::Protocol>(route), body, model, check);
  check(route == 4 ? api::tokenize(body, model, "", {}, {}) : api::detokenize(body, model));
}

}  // namespace baton::fuzz
