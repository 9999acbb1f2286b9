#include "prepare.h"

#include "baton/base/json_writer.h"
#include "baton/base/text.h"

namespace baton::server {

JsonFields parse_body(std::string_view body) {
  // A parser's memory is several times its input's. Keeping it saves page faults on every request,
  // but not at the size of the largest body ever seen.
  constexpr std::size_t kMaxKeptBodyBytes = 4 << 20;
  thread_local JsonParser parser;
  thread_local std::size_t last_body_bytes = 0;
  if (std::exchange(last_body_bytes, body.size()) > kMaxKeptBodyBytes) parser = JsonParser();
  return JsonFields(value_or_throw(parser.parse(body)));
}

ServedModel& find_model(Context& context, std::string_view name) {
  const auto model = std::ranges::find(context.models, name, &ServedModel::name);
  if (model != context.models.end()) return *model;
  throw Failure({.kind = ErrorKind::not_found,
                 .message = fmt::format("the model '{}' does not exist; this server has: {}",
                                        excerpt(name), comma_list(context.model_names())),
                 .param = "model",
                 .code = "model_not_found"});
}

Result<std::shared_ptr<const PreparedRequest>> prepare(Context& context, api::Endpoint endpoint,
                                                       std::string_view body) {
  return catching([&]() -> std::shared_ptr<const PreparedRequest> {
    const JsonFields fields = parse_body(body);
    ServedModel& model = find_model(context, fields.required_string("model"));
    auto request =
        std::make_shared<PreparedRequest>(model, api::read_options(endpoint, fields, model.text));

    const std::vector<TokenId> ids = api::read_prompt_ids(endpoint, fields, model.text);
    if (ids.empty())
      fields.reject(endpoint == api::Endpoint::chat ? "messages" : "prompt", "gives no tokens");
    request->blocks = std::make_shared<routing::PromptBlocks>(ids, request->options.cache_salt,
                                                              model.fleet.block_sizes());
    JsonWriter(request->ids_json).value(ids);
    return request;
  });
}

}  // namespace baton::server
