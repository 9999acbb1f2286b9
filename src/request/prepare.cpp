#include "baton/request/prepare.h"

#include "baton/api/compaction.h"
#include "baton/api/forwarding.h"
#include "baton/api/prompts.h"
#include "baton/base/budget.h"
#include "baton/engines/passthrough.h"
#include "baton/reply/size.h"

#include "image_prompt.h"
#include "job_terms.h"

namespace baton::request {
namespace {

using engines::Mode;

constexpr std::size_t kJsonBytesPerId = 5;

class Preparation {
 public:
  Preparation(const models::NamedModel& named, const Caller& caller, api::Protocol protocol,
              const JsonFields& body, const api::Stored* stored)
      : named_(named),
        caller_(caller),
        body_(body),
        request_(api::read_request(protocol, body, model_.text, route_, stored)) {}

  PreparedRequest run(std::string_view request_id) && {
    describe_job();
    std::vector<api::Prompt> prompts = make_prompts();
    limit_choices(prompts);
    // An engine would also match stop strings inside the reasoning.
    if (prompts[0].plan.may_reason()) job_.stop_strings.clear();
    select_workers(prompts[0]);
    PreparedRequest prepared{.model = model_,
                             .terms = make_terms(prompts),
                             .text = options_.text,
                             .plan = std::move(prompts[0].plan)};
    if (job_.mode == Mode::tokens) {
      prepared.samples = std::exchange(job_.choices, 1);
      if (options_.echoes_prompt) prepare_echoes(prompts, prepared);
      if (with_images_) expand_images(prompts[0], prepared);
    } else {
      prepare_passthrough(prompts, request_id, prepared);
    }
    if (request_.protocol == api::Protocol::messages)
      cut_limit_to_room(std::max(prompts[0].ids.size(), job_.prompt_tokens));
    // That is the router's quick case.
    if (std::ranges::count(common_.routing.allowed, false) == 0) common_.routing.allowed.clear();
    for (const api::Prompt& prompt : std::span(prompts).first(prompts.size() - 1))
      add_prompt(common_, prompt.ids, prepared);
    add_prompt(std::move(common_), prompts.back().ids, prepared);
    return prepared;
  }

 private:
  // SGLang's clients may name the adapter in a field of its own.
  std::string read_adapter() const {
    const std::string_view given = body_.string("lora_path").value_or("");
    if (given.empty() || given == named_.adapter) return named_.adapter;
    if (!named_.adapter.empty())
      body_.reject("lora_path", "names another adapter than 'model' does");
    if (!roster_->adapters.contains(given))
      body_.reject("lora_path", "names no adapter that a worker has");
    return std::string(given);
  }

  engines::SpecialFields find_special_fields() const {
    if (api::engines_speak(request_.protocol))
      return engines::find_special_fields(body_, job_.is_chat);
    const chat::Conversation& conversation = *request_.input->conversation;
    engines::SpecialFields special;
    if (conversation.may_call_tools()) special.names.emplace_back("tools");
    if (conversation.tool_use.choice == chat::ToolChoice::required ||
        !conversation.tool_use.allowed.empty())
      special.names.emplace_back("tool_choice");
    return special;
  }

  void pass_through(std::string_view cause) {
    if (std::exchange(job_.mode, Mode::passthrough) == Mode::tokens) job_.passthrough_cause = cause;
  }

  void describe_job() {
    job_ = begin_job(model_, caller_, {read_adapter(), options_.cache_salt, options_.priority});
    job_.is_chat = request_.protocol != api::Protocol::completions;
    job_.sampling = options_.sampling;
    job_.stop_strings = options_.text.stop_strings;
    job_.skip_special_tokens = options_.text.skip_special_tokens;
    job_.scores_prompt = options_.echoes_prompt && options_.sampling.logprobs;
    job_.choices = options_.choices;
    job_.stream = options_.stream;
    job_.include_usage = options_.include_usage;
    job_.has_running_usage = options_.has_running_usage;
    engines::SpecialFields special = find_special_fields();
    job_.special_fields = std::move(special.names);
    if (model_.settings.mode == Mode::passthrough) pass_through("model");
    if (!(job_.is_chat ? model_.text.takes_chats() : model_.text.can_tokenize()))
      pass_through("model");
    has_engines_own_fields_ = special.beyond_tokens_mode.has_value();
    if (special.beyond_tokens_mode) pass_through(*special.beyond_tokens_mode);
    if (std::ranges::count(job_.special_fields, "tools") > 0 && !model_.text.tool_format())
      pass_through("tools");
    if (keeps_tools_from_engine()) {
      std::erase(job_.special_fields, "tools");
      std::erase(job_.special_fields, "tool_choice");
    }
  }

  bool keeps_tools_from_engine() const {
    return job_.is_chat && request_.input && request_.input->conversation->keeps_tools_from_engine;
  }

  Result<std::vector<api::Prompt>> render() {
    Result<api::Input>& input = request_.input;
    return catching([&] {
      if (!input) throw Failure(input.error());
      if (const auto context = input->echo.compacts ? model_.context_tokens() : std::nullopt)
        return api::make_compaction_prompts(*input, model_.text, scope_, *context);
      return api::make_prompts(*input, model_.text, scope_, job_.sampling.constraint);
    });
  }

  // Empty if only passthrough can carry the attachments.
  std::vector<api::Prompt> render_with_images() {
    const auto placeholder = model_.text.image_placeholder();
    const bool can_place = job_.mode == Mode::tokens && placeholder;
    auto images = api::read_inline_images(*request_.input, body_,
                                          {model_.settings.max_image_pixels, !can_place});
    has_media_ = !request_.input->media_field.empty();
    if (!can_place || images.empty()) return {};
    chat::Conversation& conversation = *request_.input->conversation;
    conversation.shows_images = true;
    auto prompts = render();
    // With images, an engine may turn the ids into text and back, which would make typed control
    // tokens real.
    if (prompts && (model_.settings.prompts.allow_control_tokens ||
                    !api::has_typed_control_tokens(conversation, model_.text, scope_))) {
      with_images_ = place_images(std::move(images), (*prompts)[0].ids.to_vector(), *placeholder,
                                  caller_.tenant.settings.name, job_);
    }
    conversation.shows_images = with_images_.has_value();
    return with_images_ ? std::move(*prompts) : std::vector<api::Prompt>();
  }

  // A passthrough chat that we cannot render gives one prompt with no ids.
  std::vector<api::Prompt> make_prompts() {
    const Result<api::Input>& input = request_.input;
    has_media_ = input && !input->media_field.empty();
    if (auto with_images = has_media_ ? render_with_images() : std::vector<api::Prompt>();
        !with_images.empty())
      return with_images;
    auto prompts = render();
    if (!prompts && job_.is_chat && job_.mode == Mode::passthrough) return {{}};
    if (!prompts && input && !model_.text.can_tokenize())
      return std::vector<api::Prompt>(input->raw_prompts.size());
    if (!prompts) throw Failure(prompts.error());
    for (const api::Prompt& prompt : *prompts) {
      if (prompt.ids.empty()) body_.reject(input->field(), "gives no tokens");
    }
    if (has_media_) pass_through(input->media_field);
    return std::move(*prompts);
  }

  // Each choice has a copy of the settings, so a small body could otherwise ask for gigabytes.
  void limit_choices(std::span<const api::Prompt> prompts) const {
    constexpr std::size_t kMaxCopiedBytes = 8 << 20;
    const std::size_t choices = prompts.size() * options_.choices;
    if (choices > api::kMaxChoices)
      body_.reject("n",
                   fmt::format("times the number of prompts must be at most {}", api::kMaxChoices));
    const auto& constraint =
        prompts[0].constraint ? prompts[0].constraint : job_.sampling.constraint;
    std::size_t bytes = constraint ? constraint->text.size() : 0;
    for (const std::string& stop : job_.stop_strings) bytes += stop.size();
    if (choices > 1 && choices * bytes > kMaxCopiedBytes)
      body_.reject(
          "n", "gives so many choices that their stop strings and constraints pass 8 MiB together");
    if (!options_.stream) reply::require_room_for_logprobs(job_.sampling, choices);
  }

  // Settles the mode and the workers, which are the same for every prompt of a batch.
  void select_workers(api::Prompt& first) {
    const bool all_enforce = roster_->all_have(engines::Feature::constraints) &&
                             roster_->all_have(engines::Feature::composed_constraints);
    if (first.constraint && (all_enforce || !first.constraint->is_optional))
      job_.sampling.constraint = std::move(first.constraint);
    auto selection = roster_->select(job_);
    if (!selection && selection.error().param == "model" && !model_.text.takes_chats())
      selection.error().message += "; the model has no chat template that this server can run";
    auto [workers, passthrough_cause] = value_or_throw(std::move(selection));
    if (passthrough_cause) pass_through(*passthrough_cause);
    if (job_.sampling.seed && model_.settings.seeded_to_deterministic)
      roster_->prefer_deterministic(workers);
    common_.routing = {
        .output_tokens = job_.sampling.max_tokens,
        .allowed = std::move(workers),
        .salt_is_sent = job_.salted,
        .priority = job_.priority,
        .shows_first_token = job_.mode == Mode::tokens || job_.stream,
        .tenant = caller_.share,
        // SGLang takes hints only on its own route, and names an adapter's pages otherwise.
        .may_fetch = job_.mode == Mode::tokens && job_.adapter.empty() &&
                     (!with_images_ || roster_->all_have(engines::Feature::fetch_with_images))};
  }

  // From here on the prompt's ids are those that the engine will cache.
  void expand_images(api::Prompt& prompt, PreparedRequest& prepared) {
    auto [ids, unknown] = model_.backend.shared->images.expand(*with_images_);
    prompt.ids = PromptIds(std::move(ids));
    job_.unsized_images = unknown.size();
    job_.keeps_limit_from_engine =
        !job_.sampling.max_tokens ||
        (request_.protocol == api::Protocol::messages && !unknown.empty());
    common_.routing.is_timed = unknown.empty();
    std::ranges::fill(prepared.terms.running_prompt_tokens, prompt.ids.size());
    prepared.with_images = std::move(with_images_);
  }

  void prepare_echoes(std::span<const api::Prompt> prompts, PreparedRequest& prepared) {
    std::size_t tokens = 0;
    for (const api::Prompt& prompt : prompts) {
      const auto& raw = request_.input->raw_prompts[prepared.echoes.size()];
      prepared.echoes.push_back({api::text_of_prompt(raw, model_.text), prompt.ids.to_vector()});
      prepared.bytes += prepared.echoes.back().text.size() + prompt.ids.size() * sizeof(TokenId);
      tokens += prompt.ids.size() * options_.choices;
    }
    if (!job_.scores_prompt) return;
    reply::require_room_for_scores(job_.sampling, tokens);
    routing::Request& routing = common_.routing;
    routing.needs_no_decode = true;
    routing.may_fetch = routing.may_use_decode = routing.is_timed = false;
    // The reply comes in one piece.
    routing.shows_first_token = job_.sampling.max_tokens == 1U;
  }

  // Messages requires a limit, so its clients name the most that their maker's models can write.
  void cut_limit_to_room(std::size_t prompt_tokens) {
    const auto workers = routing::eligible_workers(
        roster_->specs, {prompt_tokens, job_.sampling.max_tokens, common_.routing.allowed});
    if (workers || workers.error().kind != ErrorKind::invalid) return;
    job_.sampling.max_tokens = common_.routing.output_tokens = std::nullopt;
    job_.keeps_limit_from_engine = !job_.images.empty();
  }

  api::ReplyTerms make_terms(std::span<const api::Prompt> prompts) {
    std::vector<std::size_t> running_prompt_tokens;
    for (const api::Prompt& prompt : prompts.first(options_.has_running_usage ? prompts.size() : 0))
      running_prompt_tokens.insert(running_prompt_tokens.end(), options_.choices,
                                   prompt.ids.size());
    return {.protocol = request_.protocol,
            .model = std::string(body_.required_string("model")),
            .choices = prompts.size() * options_.choices,
            .running_prompt_tokens = std::move(running_prompt_tokens),
            .stream = options_.stream,
            .include_usage = options_.include_usage,
            .has_logprobs = options_.sampling.logprobs.has_value(),
            .may_call_tools = prompts[0].plan.reads_calls,
            .shows_reasoning = options_.shows_reasoning,
            .reasoning_field = model_.settings.reasoning_field,
            .echo = request_.input ? std::move(request_.input->echo) : api::Echo()};
  }

  void prepare_passthrough(std::span<const api::Prompt> prompts, std::string_view request_id,
                           PreparedRequest& prepared) {
    job_.images.clear();
    if (options_.text.is_unwanted)
      body_.reject("max_tokens", fmt::format("cannot be 0 in passthrough, which '{}' causes",
                                             job_.passthrough_cause));
    if (prompts.size() > 1)
      body_.reject("prompt", fmt::format("cannot be a batch in passthrough, which '{}' causes",
                                         job_.passthrough_cause));
    JsonParser parser;
    const std::optional<std::string> rewritten = rewrite_body();
    const JsonFields sent =
        rewritten ? JsonFields(value_or_throw(parser.parse(*rewritten))) : body_;
    // To match stop strings ourselves we rewrite the engine's reply, and that keeps only one
    // choice's text and calls.
    const bool holds_stops = prepared.plan.may_reason() && !has_engines_own_fields_ &&
                             options_.choices == 1 && !options_.sampling.logprobs;
    if (!holds_stops) prepared.text.stop_strings.clear();
    // We hang up at such a string, before the engine would tell its usage.
    if (job_.stream && !prepared.text.stop_strings.empty()) job_.has_running_usage = true;
    job_.client_fields = forward_fields(sent, holds_stops);
    if (const Json kwargs = sent["chat_template_kwargs"]; kwargs.is_object())
      job_.template_kwargs =
          api::write_forwarded_field("chat_template_kwargs", kwargs, forwarding_rules());
    using enum chat::ReplyPlan::Opening;
    if (const auto opening = prepared.plan.opening;
        model_.text.reasoning_format() && (opening == reasoning || opening == answer))
      job_.opens_reasoning = opening == reasoning;
    prepared.plan = plan_relayed_reply();
    const engines::IdUse id_use = roster_->id_use(job_, common_.routing.allowed);
    job_.reply_id = api::reply_id(request_.protocol, request_id);
    job_.reply_model = prepared.terms.model;
    if (job_.is_chat && !request_.input)
      api::refuse_large_images(sent["messages"], model_.settings.max_image_pixels);
    if (!job_.is_chat) job_.client_prompt = body_["prompt"].text();
    if (prompts[0].ids.empty()) {
      job_.prompt_tokens =
          std::max<std::size_t>(api::count_text_tokens(sent, model_.text, scope_), 1);
    } else if (job_.is_chat && (has_media_ || id_use != engines::IdUse::always)) {
      refuse_assembled_tokens(*request_.input->conversation);
      prepared.is_rendered_twice = !has_media_ && id_use == engines::IdUse::unknown;
      prepared.has_tools = !request_.input->conversation->tools.empty();
    }
  }

  // The engine sorts out the reasoning, and the calls too if it knows of the tools.
  chat::ReplyPlan plan_relayed_reply() const {
    if (!keeps_tools_from_engine()) return {};
    chat::ReplyPlan plan = model_.text.plan_reply(*request_.input->conversation, {});
    plan.opening = chat::ReplyPlan::Opening::answer;
    return plan;
  }

  std::optional<std::string> rewrite_body() const {
    if (!api::engines_speak(request_.protocol))
      return api::write_as_chat(request_, body_, route_.fetches_urls);
    if (!job_.is_chat || !request_.input) return std::nullopt;
    return api::write_amended_chat(*request_.input, body_);
  }

  api::ForwardingRules forwarding_rules() const {
    return {.control_tokens = model_.text.guarded_tokens(),
            .allow_media_urls = model_.settings.allow_media_urls,
            .scope_uuid = [this](std::string_view uuid) {
              return engines::scoped_uuid(uuid, caller_.tenant.settings.name, job_.cache_salt);
            }};
  }

  // The client's fields as an engine may see them.
  std::string forward_fields(const JsonFields& fields, bool holds_stops) const {
    const api::ForwardingRules rules = forwarding_rules();
    return engines::write_client_fields(fields, [&](std::string_view key, Json value) {
      return holds_stops && key == "stop" ? "[]" : api::write_forwarded_field(key, value, rules);
    });
  }

  // A template can put a control token together from pieces in which we found none.
  void refuse_assembled_tokens(const chat::Conversation& conversation) const {
    if (model_.settings.prompts.allow_control_tokens ||
        !api::has_typed_control_tokens(conversation, model_.text, scope_))
      return;
    JsonParser parser;
    const JsonFields forwarded(
        value_or_throw(parser.parse('{' + job_.client_fields + R"("n":1})")));
    const api::Input sent = api::read_input(api::Protocol::chat, forwarded, model_.text, route_);
    if (!api::has_typed_control_tokens(*sent.conversation, model_.text, scope_)) return;
    body_.reject(conversation.fields.messages,
                 fmt::format("has text that the model's template joins into a control token, which "
                             "cannot be kept as text in passthrough; '{}' causes that mode",
                             job_.passthrough_cause));
  }

  void add_prompt(dispatch::Work work, const PromptIds& ids, PreparedRequest& prepared) const {
    engines::Job& job = work.job;
    if (!ids.empty()) job.prompt_tokens = ids.size();
    // Routing would say the same, after we had written and hashed it all.
    if (job.prompt_tokens > roster_->context_tokens) {
      value_or_throw(routing::eligible_workers(
          roster_->specs, {job.prompt_tokens, job.sampling.max_tokens, work.routing.allowed}));
    }
    const bool ids_are_whole = !ids.empty() && (!has_media_ || prepared.with_images);
    const bool ids_are_the_engines =
        prepared.is_rendered_twice ? model_.rendering.agrees(prepared.has_tools) : ids_are_whole;
    // To score a prompt, an engine computes all of it.
    work.routing.prompt =
        ids_are_the_engines && !job.scores_prompt
            ? std::make_shared<routing::PromptBlocks>(ids, job.cache_salt, roster_->block_sizes)
            : std::make_shared<routing::PromptBlocks>(job.prompt_tokens);
    if (ids_are_whole) {
      job.ids = prepared.with_images ? PromptIds(prepared.with_images->ids) : ids;
      Budget::charge_copy(job.ids.size() * kJsonBytesPerId);
      // So that the event loop finds it written. It comes after hashing, which reads numbers.
      job.ids.json();
    }

    prepared.terms.prompt_tokens += job.prompt_tokens;
    prepared.bytes += job.bytes();
    prepared.prompts.push_back(std::make_shared<dispatch::Work>(std::move(work)));
  }

  const models::NamedModel& named_;
  models::ServedModel& model_ = named_.model;
  const std::shared_ptr<const fleet::Roster> roster_ = model_.fleet.roster();
  const Caller& caller_;
  const JsonFields& body_;
  const api::EngineRoute route_ = model_.engine_route();
  api::Request request_;
  const api::Options& options_ = request_.options;
  const std::string scope_ = api::cache_scope(body_, caller_.tenant.cache_name());
  dispatch::Work common_;  // to all of the prompts
  engines::Job& job_ = common_.job;
  bool has_media_ = false;
  std::optional<engines::ImagePrompt> with_images_;
  bool has_engines_own_fields_ = false;
};

}  // namespace

PreparedRequest prepare(const models::NamedModel& named, const Caller& caller,
                        api::Protocol protocol, const JsonFields& body, std::string_view request_id,
                        const api::Stored* stored) {
  named.model.require_task(generation::Task::generate);
  return Preparation(named, caller, protocol, body, stored).run(request_id);
}

}  // namespace baton::request
