#include "baton/telemetry/request_spans.h"

#include <ranges>

#include "baton/base/text.h"

namespace baton::telemetry {
namespace {

using otlp::Span;

// A client may send any word.
std::string_view known_method(std::string_view method) {
  constexpr std::array<std::string_view, 7> kMethods{"GET",    "HEAD",    "POST", "PUT",
                                                     "DELETE", "OPTIONS", "PATCH"};
  const auto* known = std::ranges::find(kMethods, method);
  return known != kMethods.end() ? *known : "_OTHER";
}

std::string_view operation_name(generation::Task task, api::Protocol protocol) {
  if (task != generation::Task::generate)
    return task == generation::Task::embed ? "embeddings" : "rerank";
  return protocol == api::Protocol::completions ? "text_completion" : "chat";
}

// Keeps the room of its attributes.
void begin_child(Span& span, std::uint64_t id, std::string_view name, TimePoint start,
                 TimePoint end) {
  span.id = id;
  span.name = name;
  span.kind = Span::Kind::internal;
  span.start = start;
  span.end = end;
  span.attributes.clear();
  span.error.reset();
}

}  // namespace

RequestSpans::RequestSpans(std::shared_ptr<const RequestRecord> record,
                           std::shared_ptr<const TraceContext> own, std::uint64_t parent,
                           std::string_view method)
    : record_(std::move(record)),
      own_(std::move(own)),
      parent_(parent),
      method_(known_method(method)) {}

void RequestSpans::note_terms(const api::ReplyTerms& terms, const engines::Job& job) {
  const generation::Sampling& sampling = job.sampling;
  terms_ = {job.task,       terms.protocol, terms.echo.stored_id, excerpt(terms.model),
            terms.choices,  terms.stream,   sampling.max_tokens,  sampling.temperature,
            sampling.top_p, sampling.seed};
  steps_.reserve(3);
}

const RequestSpans::Step* RequestSpans::last_wait(std::size_t choice) const {
  for (const Step& step : steps_ | std::views::reverse) {
    if (step.choice == choice && !step.worker) return &step;
  }
  return nullptr;
}

void RequestSpans::start_wait(std::size_t choice, TimePoint now) {
  const Step* earlier = last_wait(choice);
  steps_.push_back({random_span_id(), choice, earlier != nullptr ? earlier->attempt + 1 : 1, now});
}

void RequestSpans::end_wait(std::size_t choice, TimePoint now) {
  end_leg(last_wait(choice)->span, nullptr, now);
}

void RequestSpans::start_leg(std::size_t choice, std::uint64_t span,
                             const dispatch::PlannedLeg& leg, TimePoint now) {
  steps_.push_back({span, choice, last_wait(choice)->attempt, now, std::nullopt, leg.target.worker,
                    leg.target.rank, leg.role});
}

void RequestSpans::end_leg(std::uint64_t span, const Error* error, TimePoint now) {
  const auto step = std::ranges::find(steps_, span, &Step::span);
  if (step == steps_.end() || step->end) return;
  step->end = now;
  if (error == nullptr || error->kind == ErrorKind::cancelled) return;
  step->failure = error->kind;
  step->message = loggable_message(*error);
}

std::size_t RequestSpans::span_count() const {
  return 1 + (record_->preparing ? 1 : 0) + steps_.size();
}

void RequestSpans::write_spans(otlp::Encoder& encoder) const {
  const RequestRecord& record = *record_;
  Span span{.trace = own_->trace, .state = own_->state};
  span.attributes.reserve(32);
  write_request(span, encoder);
  span.parent = own_->span;
  if (record.preparing) {
    begin_child(span, random_span_id(), "prepare", *record.preparing,
                record.prepared.value_or(*record.ended));
    encoder.add(span);
  }
  for (const Step& step : steps_) write_step(step, span, encoder);
}

void RequestSpans::write_request(Span& span, otlp::Encoder& encoder) const {
  const RequestRecord& record = *record_;
  const bool has_route = record.endpoint.starts_with('/');
  std::string name(method_ == "_OTHER" ? "HTTP" : method_);
  if (has_route) name.append(" ").append(record.endpoint);
  std::string reply_id;
  std::vector<std::string_view> finishes;
  if (terms_) {
    const std::string_view operation = operation_name(terms_->task, terms_->protocol);
    name.assign(operation).append(" ").append(record.model);
    reply_id = terms_->stored_id.empty() ? record.id : terms_->stored_id;
    if (terms_->task == generation::Task::generate)
      reply_id = api::reply_id(terms_->protocol, reply_id);
    for (const chat::Finish finish : record.finishes) finishes.push_back(to_string(finish));
    span.add("gen_ai.operation.name", operation);
    span.add("gen_ai.response.id", reply_id);
    if (!finishes.empty()) span.add("gen_ai.response.finish_reasons", finishes);
    add_generation(span);
  }

  span.id = own_->span;
  span.parent = parent_;
  span.name = name;
  span.kind = Span::Kind::server;
  span.start = record.arrived;
  span.end = *record.ended;
  span.add("http.request.method", method_);
  if (has_route) span.add("http.route", record.endpoint);
  span.add("http.response.status_code", record.status);
  span.add("baton.request_id", record.id);
  if (!record.tenant.empty()) span.add("baton.tenant", record.tenant);
  if (!record.outcome) span.add("error.type", record.outcome_name());
  // A server's span does not fail for a client's mistake.
  if (record.is_our_failure()) span.error = record.outcome.error().message;
  encoder.add(span);
}

void RequestSpans::add_sampling(Span& span) const {
  span.add_if_set("gen_ai.request.max_tokens", terms_->max_tokens);
  span.add("gen_ai.request.temperature", terms_->temperature);
  span.add("gen_ai.request.top_p", terms_->top_p);
  span.add_if_set("gen_ai.request.seed", terms_->seed);
  if (terms_->stream) span.add("gen_ai.request.stream", true);
  if (terms_->choices > 1) span.add("gen_ai.request.choice.count", terms_->choices);
  span.add_if_set("gen_ai.response.time_to_first_chunk", record_->time_to_first_token());
}

void RequestSpans::add_generation(Span& span) const {
  const RequestRecord& record = *record_;
  span.add("gen_ai.provider.name", "baton");
  span.add("gen_ai.request.model", terms_->model);
  if (terms_->task == generation::Task::generate) add_sampling(span);
  span.add("gen_ai.response.model", record.model);
  const generation::Usage usage = record.billed_usage();
  span.add("gen_ai.usage.input_tokens", usage.prompt_tokens);
  span.add("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens);
  span.add("gen_ai.usage.output_tokens", usage.completion_tokens);
  span.add("gen_ai.usage.reasoning.output_tokens", usage.reasoning_tokens);
  if (!record.passthrough_cause.empty()) span.add("baton.passthrough", record.passthrough_cause);
  if (!record.route) return;
  span.add("baton.way", to_string(record.route->way));
  span.add("baton.reason", record.reason_name());
  span.add("baton.predicted_cached_tokens", record.predicted_hit);
}

void RequestSpans::write_step(const Step& step, Span& span, otlp::Encoder& encoder) const {
  const std::string_view leg = step.role == Role::both ? "generate" : to_string(step.role);
  begin_child(span, step.span, step.worker ? leg : "wait", step.start,
              step.end.value_or(*record_->ended));
  span.add("baton.attempt", step.attempt);
  if (terms_->choices > 1) span.add("baton.choice", step.choice);
  if (step.worker) {
    const fleet::WorkerConfig& worker = step.worker->config;
    span.kind = Span::Kind::client;
    span.add("server.address", worker.address.host);
    span.add("server.port", worker.address.port);
    span.add("baton.engine", worker.engine->traits.name);
    span.add_if_set("baton.rank", step.rank);
  }
  if (step.failure) {
    span.add("error.type", to_string(*step.failure));
    span.error = step.message;
  }
  encoder.add(span);
}

}  // namespace baton::telemetry
