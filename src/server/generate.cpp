#include "generate.h"

#include "baton/base/log.h"

#include "admission.h"
#include "choice.h"

namespace baton::server {
namespace {

// A request's choices, which run side by side. The first failure ends them all.
class Choices {
 public:
  Choices(Context& context, const std::shared_ptr<const PreparedRequest>& request,
          ReplySender& sender, RequestRecord& record)
      : samples_(request->samples),
        sender_(sender),
        keep_alive_(context.config.timeouts.keep_alive) {
    while (all_.size() < request->prompts.size() * samples_) {
      all_.emplace_back(context, request, all_.size(), sender, record);
    }
  }

  net::Task<Result<>> run() {
    running_ = all_.size();
    for (Choice& choice : all_) net::EventLoop::current().spawn(run_one(choice));
    while (!co_await all_ended_.wait_for(keep_alive_)) co_await sender_.keep_alive();
    co_return outcome_;
  }

  void cancel() {
    for (Choice& choice : all_) choice.cancel();
  }

  // A prompt counts once, however many samples it has.
  generation::Usage usage() const {
    generation::Usage sum;
    for (std::size_t index = 0; const Choice& choice : all_) {
      const generation::Usage& own = choice.usage();
      sum.completion_tokens += own.completion_tokens;
      sum.reasoning_tokens += own.reasoning_tokens;
      if (index++ % samples_ != 0) continue;
      sum.prompt_tokens += own.prompt_tokens;
      sum.cached_tokens += own.cached_tokens;
    }
    return sum;
  }

 private:
  // Nothing may be thrown past this, since the others still use the request.
  net::Task<> run_one(Choice& choice) {
    Result<> outcome;
    try {
      outcome = co_await choice.run();
    } catch (const std::bad_alloc&) {
      outcome = fail(ErrorKind::unavailable, "the server is out of memory");
    } catch (const std::exception& exception) {
      outcome = fail(ErrorKind::internal, "internal error: {}", exception.what());
    }
    if (!outcome && outcome_) {
      outcome_ = std::move(outcome);
      cancel();
    }
    if (--running_ == 0) all_ended_.notify();
  }

  std::size_t samples_;
  ReplySender& sender_;
  Duration keep_alive_;
  std::list<Choice> all_;
  std::size_t running_ = 0;
  net::Wakeup all_ended_;
  Result<> outcome_;
};

net::Task<Result<>> generate(Context& context, api::Protocol protocol, net::HttpExchange& http,
                             ReplySender& sender, RequestRecord& record) {
  // A reload may have revoked the key since the head was screened.
  const auto caller = context.access.identify(http.request());
  if (!caller) co_return std::unexpected(caller.error());
  Tenant& tenant = **caller;
  record.tenant = tenant.settings.name;
  Admission admission(context.commons.admitted, tenant);
  Result<> admitted = admission.take_choices(1);
  if (admitted) admitted = admission.take_tokens(0, record.received);
  if (!admitted) co_return admitted;

  const auto prepared = co_await context.commons.preparation.run(
      http, record.received + context.config.timeouts.queue,
      [&](std::string_view body) { return prepare(context, tenant, protocol, body); });
  if (!prepared) co_return std::unexpected(prepared.error());
  const api::ReplyTerms& terms = (*prepared)->terms;
  record.note_request(**prepared);
  admitted = admission.take_choices(terms.choices);
  if (admitted) admitted = admission.take_tokens(terms.prompt_tokens, Clock::now());
  if (!admitted) co_return admitted;
  context.commons.recent.keep(record);

  sender.begin(*prepared, record.id);
  Choices choices(context, *prepared, sender, record);
  const net::HttpExchange::DisconnectGuard guard(http, [&] { choices.cancel(); });
  const Result<> outcome = co_await choices.run();
  record.usage = choices.usage();
  // A client that leaves during a prefill has still caused it.
  const bool was_served =
      record.first_output ||
      (record.route && (outcome || outcome.error().kind == ErrorKind::cancelled));
  admission.settle_tokens(
      was_served ? record.usage.prompt_tokens + record.usage.completion_tokens : 0, Clock::now());
  if (!outcome) co_return outcome;
  co_return co_await sender.send_end(record.usage);
}

}  // namespace

net::Task<> serve_generation(Context& context, api::Protocol protocol, net::HttpExchange& http) {
  const Metrics::InFlight in_flight(context.commons.metrics);
  RequestRecord record(http.request());
  http.add_header("x-request-id", record.id);
  if (protocol == api::Protocol::messages) http.add_header("request-id", record.id);

  ReplySender sender(http, protocol);
  record.outcome = co_await generate(context, protocol, http, sender, record);
  if (!record.outcome && record.outcome.error().kind == ErrorKind::cancelled &&
      context.commons.has_given_up)
    record.outcome = fail(ErrorKind::unavailable, "the server is shutting down");
  if (!record.outcome) co_await sender.send_failure(record.outcome.error());

  record.ended = Clock::now();
  context.commons.metrics.count(record);
  if (record.failed_on_worker()) {
    log::write(log::Level::warning, record.describe());
  } else if (context.config.log_requests) {
    log::write(log::Level::info, record.describe());
  }
  context.commons.recent.keep(std::move(record));
}

}  // namespace baton::server
