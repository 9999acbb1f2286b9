#include "prepare.h"

#include "baton/base/json_writer.h"
#include "baton/base/text.h"
#include "baton/engines/passthrough.h"

namespace baton::server {
namespace {

using engines::Mode;

// SGLang's clients may name the adapter in a field of its own.
std::string read_adapter(const JsonFields& body, const NamedModel& named,
                         const fleet::Roster& roster) {
  const std::string_view given = body.string("lora_path").value_or("");
  if (given.empty() || given == named.adapter) return named.adapter;
  if (!named.adapter.empty()) body.reject("lora_path", "names another adapter than 'model' does");
  if (!roster.adapters.contains(given))
    body.reject("lora_path", "names no adapter that a worker has");
  return std::string(given);
}

engines::Job make_job(const api::RequestOptions& options, const ModelEntry& settings,
                      const std::string& adapter) {
  return {.sampling = options.sampling,
          .stop_strings = options.text.stop_strings,
          .skip_special_tokens = options.text.skip_special_tokens,
          .priority = settings.lower_priority_first ? -options.priority : options.priority,
          .adapter = adapter,
          .salted = !options.cache_salt.empty(),
          .cache_salt = engines::engine_salt(options.cache_salt, adapter),
          .choices = options.choices,
          .stream = options.stream,
          .include_usage = options.include_usage};
}

void pass_through(engines::Job& job, std::string_view cause) {
  if (std::exchange(job.mode, Mode::passthrough) == Mode::tokens) job.passthrough_cause = cause;
}

// Nothing for a chat that is the engine's to render, and that we cannot read.
std::optional<api::Prompt> read_prompt(api::Endpoint endpoint, const JsonFields& body,
                                       const chat::Model& model, engines::Job& job) {
  auto prompt = catching([&] { return api::read_prompt(endpoint, body, model); });
  if (!prompt && job.is_chat && job.mode == Mode::passthrough) return std::nullopt;
  if (!prompt) throw Failure(prompt.error());
  if (prompt->ids.empty()) body.reject(job.is_chat ? "messages" : "prompt", "gives no tokens");

  if (!prompt->media_field.empty()) pass_through(job, prompt->media_field);
  // In tokens mode a constraint binds from the first token, and would land in the reasoning.
  if (job.sampling.constraint && prompt->opens_reasoning)
    pass_through(job, job.sampling.constraint->field);
  return std::move(*prompt);
}

void hash_prompt(PreparedRequest& request, const std::optional<api::Prompt>& prompt,
                 const fleet::Roster& roster) {
  engines::Job& job = request.job;

  bool ids_are_the_engines = prompt && prompt->media_field.empty();
  if (ids_are_the_engines) JsonWriter(job.ids_json).value(prompt->ids);

  request.rendered_twice = ids_are_the_engines && job.mode == Mode::passthrough && job.is_chat &&
                           !roster.all_take_our_ids(request.routing.allowed);
  if (request.rendered_twice)
    ids_are_the_engines = request.model.rendering.agrees(request.has_tools);
  request.routing.prompt =
      ids_are_the_engines
          ? std::make_shared<routing::PromptBlocks>(prompt->ids, job.cache_salt, roster.block_sizes)
          : std::make_shared<routing::PromptBlocks>(job.prompt_tokens);
}

std::shared_ptr<const PreparedRequest> read_request(Context& context, api::Endpoint endpoint,
                                                    const JsonFields& body) {
  const std::string_view name = body.required_string("model");
  const NamedModel named = find_model(context, name);
  ServedModel& model = named.model;
  const auto roster = model.fleet.roster();
  auto request = std::make_shared<PreparedRequest>(model, std::string(name),
                                                   api::read_options(endpoint, body, model.text));
  request->has_tools = !body["tools"].items().empty();

  engines::Job& job = request->job;
  job = make_job(request->options, model.settings, read_adapter(body, named, *roster));
  job.is_chat = endpoint == api::Endpoint::chat;
  engines::SpecialFields special = engines::find_special_fields(body, job.is_chat);
  job.special_fields = std::move(special.names);
  if (model.settings.mode == Mode::passthrough) pass_through(job, "model");
  if (special.beyond_tokens_mode) pass_through(job, *special.beyond_tokens_mode);
  const std::optional<api::Prompt> prompt = read_prompt(endpoint, body, model.text, job);

  job.prompt_tokens = prompt ? prompt->ids.size()
                             : std::max<std::size_t>(api::count_text_tokens(body, model.text), 1);

  request->routing = {.output_tokens = job.sampling.max_tokens,
                      .allowed = value_or_throw(roster->select(job)),
                      .salt_is_sent = job.salted,
                      .priority = job.priority};
  if (job.sampling.seed && model.settings.seeded_to_deterministic)
    roster->prefer_deterministic(request->routing.allowed);
  if (job.mode == Mode::passthrough) {
    job.client_fields = engines::write_client_fields(body);
    if (!job.is_chat) job.client_prompt = body["prompt"].text();
    request->routing.shows_first_token = job.stream;
  }
  hash_prompt(*request, prompt, *roster);
  // That is the router's quick case.
  if (std::ranges::count(request->routing.allowed, false) == 0) request->routing.allowed.clear();
  return request;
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

Result<std::shared_ptr<const PreparedRequest>> prepare_either(Context& context,
                                                              std::string_view body) {
  return catching([&] {
    const JsonFields fields = parse_body(body);
    return read_request(
        context, fields["messages"].is_set() ? api::Endpoint::chat : api::Endpoint::completions,
        fields);
  });
}

Result<std::shared_ptr<const PreparedRequest>> prepare(Context& context, api::Endpoint endpoint,
                                                       std::string_view body) {
  return catching([&] { return read_request(context, endpoint, parse_body(body)); });
}

}  // namespace baton::server
