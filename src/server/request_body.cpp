#include "request_body.h"

#include "baton/base/budget.h"
#include "baton/base/text.h"

namespace baton::server {
namespace {

NamedModel look_up_model(Context& context, std::string_view name) {
  for (ServedModel& model : context.models) {
    if (model.settings.name == name) return {model};
  }
  for (ServedModel& model : context.models) {
    const std::string prefix = model.settings.name + ':';
    const std::string_view adapter = name.substr(name.starts_with(prefix) ? prefix.size() : 0);
    if (model.fleet.roster()->adapters.contains(adapter)) return {model, std::string(adapter)};
  }
  throw Failure({.kind = ErrorKind::not_found,
                 .message = fmt::format("the model '{}' does not exist; this server has: {}",
                                        excerpt(name), comma_list(context.model_names())),
                 .param = "model",
                 .code = "model_not_found"});
}

}  // namespace

JsonFields parse_body(std::string_view body) {
  // A parser's memory is several times its input's. Keeping it saves page faults on every request,
  // but not at the size of the largest body ever seen.
  constexpr std::size_t kMaxKeptBodyBytes = 4 << 20;
  thread_local JsonParser parser;
  thread_local std::size_t last_body_bytes = 0;
  if (std::exchange(last_body_bytes, body.size()) > kMaxKeptBodyBytes) parser = JsonParser();
  return JsonFields(value_or_throw(parser.parse(body)));
}

NamedModel find_model(Context& context, std::string_view name) {
  NamedModel named = look_up_model(context, name);
  // A worker may have been given a longer context than the model's files name.
  Budget::fit_to_context(std::max(named.model.fleet.roster()->context_tokens,
                                  named.model.text.config().context_tokens.value_or(0)));
  return named;
}

ServedModel& find_model_or_the_only(Context& context, const JsonFields& body) {
  const bool is_unnamed = context.models.size() == 1 && !body["model"].is_set();
  return find_model(context,
                    is_unnamed ? context.models[0].settings.name : body.required_string("model"))
      .model;
}

}  // namespace baton::server
