#include "prepare.h"

#include <xxhash.h>

#include "baton/api/forwarding.h"
#include "baton/base/budget.h"
#include "baton/base/json_writer.h"
#include "baton/base/text.h"
#include "baton/engines/passthrough.h"

#include "reply_size.h"
#include "request_body.h"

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

engines::Job make_job(const api::RequestOptions& options, const ServedModel& model,
                      const std::string& adapter, std::string_view tenant) {
  return {.sampling = options.sampling,
          .stop_strings = options.text.stop_strings,
          .skip_special_tokens = options.text.skip_special_tokens,
          .priority = model.lower_priority_first ? -options.priority : options.priority,
          .adapter = adapter,
          .salted = !options.cache_salt.empty() || !tenant.empty(),
          .cache_salt = engines::engine_salt(options.cache_salt, adapter, tenant),
          .choices = options.choices,
          .stream = options.stream,
          .include_usage = options.include_usage};
}

void pass_through(engines::Job& job, std::string_view cause) {
  if (std::exchange(job.mode, Mode::passthrough) == Mode::tokens) job.passthrough_cause = cause;
}

// What all of a request's prompts have in common.
engines::Job read_job(const JsonFields& body, api::Endpoint endpoint,
                      const api::RequestOptions& options, const NamedModel& named,
                      const fleet::Roster& roster, const Tenant& tenant) {
  const ServedModel& model = named.model;
  engines::Job job =
      make_job(options, model, read_adapter(body, named, roster), tenant.cache_name());
  if (const std::int64_t most = tenant.settings.max_priority; job.priority > most) {
    throw Failure({ErrorKind::forbidden,
                   fmt::format("'priority' may go as far as {} with this key",
                               model.lower_priority_first ? -most : most),
                   "priority"});
  }
  job.is_chat = endpoint == api::Endpoint::chat;
  engines::SpecialFields special = engines::find_special_fields(body, job.is_chat);
  job.special_fields = std::move(special.names);
  if (model.settings.mode == Mode::passthrough) pass_through(job, "model");
  if (special.beyond_tokens_mode) pass_through(job, *special.beyond_tokens_mode);
  if (std::ranges::count(job.special_fields, "tools") > 0 && !model.text.tool_format())
    pass_through(job, "tools");
  return job;
}

// A passthrough chat that we cannot render gives one prompt with no ids.
std::vector<api::Prompt> read_prompts(api::Endpoint endpoint, const JsonFields& body,
                                      const chat::Model& model, const engines::Job& job,
                                      std::string_view tenant) {
  auto prompts = catching(
      [&] { return api::read_prompts(endpoint, body, model, tenant, job.sampling.constraint); });
  if (!prompts && job.is_chat && job.mode == Mode::passthrough) return {{}};
  if (!prompts) throw Failure(prompts.error());
  for (const api::Prompt& prompt : *prompts) {
    if (prompt.ids.empty()) body.reject(job.is_chat ? "messages" : "prompt", "gives no tokens");
  }
  return std::move(*prompts);
}

// Each choice has a copy of the settings, so a small body could otherwise ask for gigabytes.
void limit_choices(const JsonFields& body, const engines::Job& job,
                   std::span<const api::Prompt> prompts) {
  constexpr std::size_t kMaxCopiedBytes = 8 << 20;
  const std::size_t choices = prompts.size() * job.choices;
  if (choices > api::kMaxChoices)
    body.reject("n",
                fmt::format("times the number of prompts must be at most {}", api::kMaxChoices));
  const auto& constraint = prompts[0].constraint ? prompts[0].constraint : job.sampling.constraint;
  std::size_t bytes = constraint ? constraint->text.size() : 0;
  for (const std::string& stop : job.stop_strings) bytes += stop.size();
  if (choices > 1 && choices * bytes > kMaxCopiedBytes) {
    body.reject(
        "n", "gives so many choices that their stop strings and constraints pass 8 MiB together");
  }
}

void hash_prompt(PreparedPrompt& prepared, const api::Prompt& prompt,
                 const PreparedRequest& request, const fleet::Roster& roster) {
  engines::Job& job = prepared.job;
  bool ids_are_the_engines = !prompt.ids.empty() && prompt.media_field.empty();
  if (ids_are_the_engines) JsonWriter(job.ids_json).value(prompt.ids);

  if (prepared.rendered_twice)
    ids_are_the_engines = request.model.rendering.agrees(request.has_tools);
  prepared.routing.prompt =
      ids_are_the_engines
          ? std::make_shared<routing::PromptBlocks>(prompt.ids, job.cache_salt, roster.block_sizes)
          : std::make_shared<routing::PromptBlocks>(job.prompt_tokens);
}

// The client's fields as an engine may see them.
std::string forward_fields(const JsonFields& body, const engines::Job& job,
                           const ServedModel& model, const Tenant& tenant) {
  const api::ForwardingRules rules{.control_tokens = model.text.guarded_tokens(),
                                   .allow_media_urls = model.settings.allow_media_urls,
                                   .scope_uuid = [&](std::string_view uuid) {
                                     return engines::scoped_uuid(uuid, tenant.settings.name,
                                                                 job.cache_salt);
                                   }};
  return engines::write_client_fields(body, [&](std::string_view key, Json value) {
    return api::write_forwarded_field(key, value, rules);
  });
}

// A template can put a control token together from pieces in which we found none.
void refuse_assembled_tokens(const JsonFields& body, const engines::Job& job,
                             const ServedModel& model, std::string_view tenant) {
  if (model.settings.prompts.allow_control_tokens ||
      !api::has_typed_control_tokens(body, model.text, tenant))
    return;
  JsonParser parser;
  const JsonFields forwarded(value_or_throw(parser.parse(
      fmt::format(R"({{{}"cache_salt":{}}})", job.client_fields, body["cache_salt"].text()))));
  if (!api::has_typed_control_tokens(forwarded, model.text, tenant)) return;
  body.reject("messages",
              fmt::format("has text that the model's template joins into a control token, which "
                          "cannot be kept as text in passthrough; '{}' causes that mode",
                          job.passthrough_cause));
}

// Settles the mode and the workers, which are the same for every prompt of a batch.
PreparedPrompt plan_prompts(const JsonFields& body, api::Prompt& prompt, engines::Job common,
                            const PreparedRequest& request, const fleet::Roster& roster,
                            const Tenant& tenant) {
  PreparedPrompt prepared{.job = std::move(common), .plan = std::move(prompt.plan)};
  engines::Job& job = prepared.job;
  if (!prompt.media_field.empty()) {
    // The parts of a translated request are numbered otherwise than the client's.
    pass_through(job, api::is_translated(request.terms.protocol) ? "messages" : prompt.media_field);
  }
  const bool all_enforce = roster.all_have(engines::Feature::constraints) &&
                           roster.all_have(engines::Feature::composed_constraints);
  if (prompt.constraint && (all_enforce || !prompt.constraint->is_optional)) {
    job.sampling.constraint = std::move(prompt.constraint);
  }
  prepared.routing = {.output_tokens = job.sampling.max_tokens,
                      .allowed = value_or_throw(roster.select(job)),
                      .salt_is_sent = job.salted,
                      .priority = job.priority,
                      .tenant = request.tenant};
  if (job.sampling.seed && request.model.settings.seeded_to_deterministic)
    roster.prefer_deterministic(prepared.routing.allowed);

  if (job.mode == Mode::passthrough) {
    job.client_fields = forward_fields(body, job, request.model, tenant);
    if (!job.is_chat) job.client_prompt = body["prompt"].text();
    prepared.routing.shows_first_token = job.stream;
    const bool engine_may_render =
        !prompt.media_field.empty() || !roster.all_take_our_ids(prepared.routing.allowed);
    prepared.rendered_twice = job.is_chat && !prompt.ids.empty() && engine_may_render;
    if (prepared.rendered_twice)
      refuse_assembled_tokens(body, job, request.model, tenant.cache_name());
    if (!prompt.media_field.empty()) prepared.rendered_twice = false;
  } else {
    job.choices = 1;
  }
  // That is the router's quick case.
  if (std::ranges::count(prepared.routing.allowed, false) == 0) prepared.routing.allowed.clear();
  return prepared;
}

void add_prompt(PreparedPrompt prepared, const JsonFields& body, const api::Prompt& prompt,
                PreparedRequest& request, const fleet::Roster& roster, std::string_view tenant) {
  engines::Job& job = prepared.job;
  job.prompt_tokens =
      prompt.ids.empty()
          ? std::max<std::size_t>(api::count_text_tokens(body, request.model.text, tenant), 1)
          : prompt.ids.size();
  // Routing would say the same, after we had written and hashed it all.
  if (job.prompt_tokens > roster.context_tokens) {
    value_or_throw(routing::eligible_workers(
        roster.specs, {job.prompt_tokens, job.sampling.max_tokens, prepared.routing.allowed}));
  }
  hash_prompt(prepared, prompt, request, roster);
  request.terms.prompt_tokens += job.prompt_tokens;
  request.prompts.push_back(std::move(prepared));
}

// `body` is a chat's or a completion's.
std::shared_ptr<PreparedRequest> read_request(Context& context, const Tenant& tenant,
                                              api::Protocol protocol, const JsonFields& body,
                                              api::Echo echo = {}) {
  const auto endpoint =
      protocol == api::Protocol::completions ? api::Endpoint::completions : api::Endpoint::chat;
  const std::string_view name = body.required_string("model");
  const NamedModel named = find_model(context, name);
  ServedModel& model = named.model;
  const auto roster = model.fleet.roster();
  const api::RequestOptions options = api::read_options(endpoint, body, model.text);
  const engines::Job job = read_job(body, endpoint, options, named, *roster, tenant);
  std::vector<api::Prompt> prompts =
      read_prompts(endpoint, body, model.text, job, tenant.cache_name());
  limit_choices(body, job, prompts);
  if (!options.stream) require_room_for_logprobs(job.sampling, prompts.size() * options.choices);

  const api::ReplyTerms terms{.protocol = protocol,
                              .model = std::string(name),
                              .choices = prompts.size() * options.choices,
                              .stream = options.stream,
                              .include_usage = options.include_usage,
                              .has_logprobs = options.sampling.logprobs.has_value(),
                              .may_call_tools = prompts[0].plan.reads_calls,
                              .shows_reasoning = options.shows_reasoning && !echo.hides_reasoning,
                              .reasoning_field = model.settings.reasoning_field,
                              .echo = std::move(echo)};
  auto request = std::make_shared<PreparedRequest>(model, terms, options.text);
  request->has_tools = !body["tools"].items().empty();
  request->tenant = context.access.share_of(tenant);

  PreparedPrompt plan = plan_prompts(body, prompts[0], job, *request, *roster, tenant);
  if (plan.job.mode == Mode::tokens) {
    request->samples = options.choices;
  } else if (prompts.size() > 1) {
    body.reject("prompt", fmt::format("cannot be a batch in passthrough, which '{}' causes",
                                      plan.job.passthrough_cause));
  }
  for (const api::Prompt& prompt : std::span(prompts).first(prompts.size() - 1))
    add_prompt(plan, body, prompt, *request, *roster, tenant.cache_name());
  add_prompt(std::move(plan), body, prompts.back(), *request, *roster, tenant.cache_name());
  return request;
}

std::shared_ptr<PreparedRequest> read_translated(Context& context, const Tenant& tenant,
                                                 api::Protocol protocol, const JsonFields& body) {
  const chat::Model& model = find_model(context, body.required_string("model")).model.text;
  api::Translation translation =
      protocol == api::Protocol::responses
          ? api::translate_responses(body, model)
          : api::translate_messages(body, model, api::OutputLimit::required);
  return read_request(context, tenant, protocol, parse_body(translation.chat_body),
                      std::move(translation.echo));
}

}  // namespace

std::shared_ptr<const PreparedRequest> prepare(Context& context, const Tenant& tenant,
                                               api::Protocol protocol, std::string_view body) {
  auto request = api::is_translated(protocol)
                     ? read_translated(context, tenant, protocol, parse_body(body))
                     : read_request(context, tenant, protocol, parse_body(body));
  request->fingerprint = XXH3_64bits_withSeed(body.data(), body.size(), request->tenant.id);
  for (std::size_t index = 0; index < request->prompts.size(); ++index) {
    if (request->model.quarantine.holds(request->fingerprint_of(index), Clock::now()))
      throw Failure(Quarantine::refusal());
  }
  return request;
}

std::shared_ptr<const PreparedRequest> prepare_either(Context& context, std::string_view body) {
  const JsonFields fields = parse_body(body);
  const auto protocol =
      fields["messages"].is_set() ? api::Protocol::chat : api::Protocol::completions;
  return read_request(context, context.access.find(fields.string("tenant")), protocol, fields);
}

// Few requests come to this, so none keeps its ids but as JSON.
PreparedPrompt prepare_sequel(const PreparedPrompt& prompt, std::span<const TokenId> output,
                              const fleet::Roster& roster) {
  PreparedPrompt sequel = prompt;
  engines::Job& job = sequel.job;
  std::vector<TokenId> ids = parse_body(fmt::format(R"({{"ids":{}}})", job.ids_json))
                                 .token_ids("ids", JsonFields::kMaxInt);
  ids.insert(ids.end(), output.begin(), output.end());
  job.prompt_tokens = ids.size();
  job.ids_json.clear();
  JsonWriter(job.ids_json).value(ids);

  generation::Sampling& sampling = job.sampling;
  if (sampling.max_tokens) *sampling.max_tokens -= output.size();
  sampling.min_tokens -= std::min(sampling.min_tokens, output.size());
  sequel.routing.output_tokens = sampling.max_tokens;
  sequel.routing.prompt =
      std::make_shared<routing::PromptBlocks>(ids, job.cache_salt, roster.block_sizes);
  return sequel;
}

}  // namespace baton::server
