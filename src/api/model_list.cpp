#include "baton/api/model_list.h"

#include "baton/base/json_writer.h"

namespace baton::api {

std::string write_model(const ModelCard& card, std::int64_t created) {
  std::string body;
  JsonWriter json(body);
  json.begin_object().field("id", card.name).field("object", "model");
  json.field_if_set("parent", card.parent).field("created", created).field("owned_by", "baton");
  json.field("max_model_len", card.context_tokens).end_object();
  return body;
}

std::string write_model_list(std::span<const ModelCard> cards, std::int64_t created) {
  std::string body;
  JsonWriter json(body);
  json.begin_object().field("object", "list").key("data").begin_array();
  for (const ModelCard& card : cards) json.raw(write_model(card, created));
  json.end_array().end_object();
  return body;
}

}  // namespace baton::api
