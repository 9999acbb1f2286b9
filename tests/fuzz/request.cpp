// A client's request: a digit for the prompt format, one for the route, and the body.

#include "baton/api/openai_request.h"
#include "baton/api/protocol.h"
#include "baton/api/tokenize.h"
#include "baton/engines/passthrough.h"

#include "fuzzer.h"
#include "support/byte_model.h"

namespace baton::fuzz {
namespace {

const chat::Model& take_model(std::string_view& input) {
  static const std::array models{
      chat::load_byte_model({"<|im_start|>", "<|im_end|>"},
                            {.template_file = BATON_SOURCE_DIR "/tests/fuzz/corpus/template/chat"}),
      chat::load_byte_model({"<|start|>", "<|return|>", "<|channel|>", "<|message|>", "<|end|>",
                             "<|call|>", "<|constrain|>"},
                            {.format = chat::FormatKind::harmony}),
      chat::load_byte_model(
          {"<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>", "<｜User｜>", "<｜Assistant｜>"},
          {.format = chat::FormatKind::deepseek_v32})};
  return *models.at(take_choice(input, models.size()));
}

void require_json(const std::string& text) {
  // A translation may be nested more deeply than its original.
  const auto parsed = JsonParser().parse(text);
  require(parsed || parsed.error().message.contains("deep"), "what we write is JSON");
}

void read_body(api::Endpoint endpoint, const JsonFields& body, const chat::Model& model) {
  engines::find_special_fields(body, endpoint == api::Endpoint::chat);
  require_json('{' + engines::write_client_fields(body) + R"("last":0})");
  const api::RequestOptions options = api::read_options(endpoint, body, model);
  api::read_prompts(endpoint, body, model, "", options.sampling.constraint);
}

void read_translation(const api::Translation& translation, const chat::Model& model) {
  require_json(translation.chat_body);
  JsonParser parser;
  const JsonFields body(value_or_throw(parser.parse(translation.chat_body)));
  read_body(api::Endpoint::chat, body, model);
}

void serve(std::size_t route, const JsonFields& body, const chat::Model& model) {
  switch (route) {
    case 0:
      return read_body(api::Endpoint::chat, body, model);
    case 1:
      return read_body(api::Endpoint::completions, body, model);
    case 2:
      return read_translation(api::translate_responses(body, model), model);
    case 3:
      return read_translation(api::translate_messages(body, model, api::OutputLimit::required),
                              model);
    case 4:
      return require_json(api::tokenize(body, model, ""));
    default:
      return require_json(api::detokenize(body, model, ""));
  }
}

}  // namespace

void consume(std::string_view input) {
  const chat::Model& model = take_model(input);
  const std::size_t route = take_choice(input, 6);
  JsonParser parser;
  const auto served = catching([&] {
    serve(route, JsonFields(value_or_throw(parser.parse(input))), model);
    return true;
  });
  if (served) return;
  require(http_status(served.error().kind) < 500, "a refusal is the client's fault");
  require_json(
      api::write_error(route == 3 ? api::Protocol::messages : api::Protocol::chat, served.error()));
}

}  // namespace baton::fuzz
