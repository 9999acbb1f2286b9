#include "baton/api/tokenize.h"

#include "baton/api/prompts.h"
#include "baton/base/budget.h"
#include "baton/base/json_writer.h"

namespace baton::api {

std::string tokenize(const JsonFields& body, const chat::Model& model, std::string_view tenant,
                     EngineRoute route, std::optional<std::size_t> context_tokens) {
  const std::vector<TokenId> ids = read_prompt_ids(body, model, tenant, route);

  std::string reply;
  JsonWriter json(reply);
  json.begin_object().field("count", ids.size()).field("max_model_len", context_tokens);
  json.field("tokens", ids).key("token_strs");
  if (body.boolean("return_token_strs").value_or(false)) {
    json.begin_array();
    for (const TokenId id : ids) json.value(model.tokenizer().spelling(id));
    json.end_array();
  } else {
    json.null();
  }
  json.end_object();
  return reply;
}

std::string detokenize(const JsonFields& body, const chat::Model& model) {
  model.require_tokenizer();
  if (!body["tokens"].is_set()) body.reject("tokens", "is required");
  const std::vector<TokenId> ids = body.token_ids("tokens", model.vocab_size());
  std::size_t bytes = 0;
  for (const TokenId id : ids) bytes += model.tokenizer().bytes(id).size();
  if (bytes > Budget::max_text_bytes()) {
    body.reject("tokens", fmt::format("give a text that is over the limit of {} bytes",
                                      Budget::max_text_bytes()));
  }
  const std::string text = model.tokenizer().decode(ids, /*skip_special=*/false);
  std::string reply;
  JsonWriter(reply).begin_object().field("prompt", text).end_object();
  return reply;
}

}  // namespace baton::api
