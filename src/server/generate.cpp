#include "generate.h"

#include "baton/base/log.h"

#include "admission.h"
#include "choices.h"

namespace baton::server {
namespace {

net::Task<Result<>> generate(Context& context, api::Protocol protocol, net::HttpExchange& http,
                             ReplySender& sender, RequestRecord& record) {
  // A reload may have revoked the key since the head was screened.
  const auto caller = context.access.identify(http.request());
  if (!caller) co_return std::unexpected(caller.error());
  Tenant& tenant = **caller;
  record.tenant = tenant.settings.name;
  const TenantShare share = context.access.share_of(tenant);
  Admission admission(context.commons.admitted, tenant, share);
  // A caller that is over its limits is refused before any work.
  Result<> admitted = admission.take(1, 0, record.received);
  if (!admitted) co_return admitted;

  const auto prepared = co_await context.commons.preparation.run(
      http, share, record.received + context.config.timeouts.queue,
      [&](std::string_view body) { return prepare(context, tenant, protocol, body); });
  if (!prepared) co_return std::unexpected(prepared.error());
  const api::ReplyTerms& terms = (*prepared)->terms;
  record.note_request(**prepared);
  admitted = admission.take(terms.choices, terms.prompt_tokens, Clock::now());
  if (!admitted) co_return admitted;
  context.commons.recent.keep(record);

  admitted = sender.begin(*prepared, record.id);
  if (!admitted) {
    admission.settle_tokens(0, Clock::now());
    co_return admitted;
  }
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
  const RecentRequests::Running running(context.commons.recent, record);
  http.add_header("x-request-id", record.id);
  if (protocol == api::Protocol::messages) http.add_header("request-id", record.id);

  ReplySender sender(http, protocol, context.commons.preparation);
  try {
    record.outcome = co_await generate(context, protocol, http, sender, record);
  } catch (const std::bad_alloc& exception) {
    record.outcome = std::unexpected(error_of(exception));
  }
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
