#include "prepare.h"

#include "baton/base/json_writer.h"
#include "baton/base/text.h"

namespace baton::server {
namespace {

ServedModel& find_model(Context& context, const JsonFields& body) {
  const std::string_view name = body.required_string("model");
  const auto model = std::ranges::find(context.models, name, &ServedModel::name);
  if (model != context.models.end()) return *model;
  throw Failure({.kind = ErrorKind::not_found,
                 .message = fmt::format("the model '{}' does not exist; this server has: {}",
                                        excerpt(name), comma_list(context.model_names())),
                 .param = "model",
                 .code = "model_not_found"});
}

std::vector<TokenId> encode(const chat::Model& model, api::Prompt prompt) {
  if (const auto* conversation = std::get_if<chat::Conversation>(&prompt)) {
    return value_or_throw(model.encode_chat(*conversation, local_time()));
  }
  if (const auto* text = std::get_if<std::string_view>(&prompt)) {
    return value_or_throw(model.encode_text(*text));
  }
  return std::get<std::vector<TokenId>>(std::move(prompt));
}

}  // namespace

Result<std::shared_ptr<const PreparedRequest>> prepare(Context& context, api::Endpoint endpoint,
                                                       std::string_view body) {
  return catching([&]() -> std::shared_ptr<const PreparedRequest> {
    JsonParser parser;
    const JsonFields fields(value_or_throw(parser.parse(body)));
    ServedModel& model = find_model(context, fields);
    auto request =
        std::make_shared<PreparedRequest>(model, api::read_options(endpoint, fields, model.text));

    const std::vector<TokenId> ids =
        encode(model.text, api::read_prompt(endpoint, fields, model.text));
    if (ids.empty())
      fields.reject(endpoint == api::Endpoint::chat ? "messages" : "prompt", "gives no tokens");
    request->blocks = std::make_shared<routing::PromptBlocks>(ids, request->options.cache_salt,
                                                              model.fleet.block_sizes());
    JsonWriter(request->ids_json).value(ids);
    return request;
  });
}

}  // namespace baton::server
