// The life of a request for embeddings or for reranking.

#include "baton/request/routes.h"

#include "admission.h"
#include "batch_parts.h"
#include "fingerprint.h"

namespace baton::request {

net::Task<> ClientApi::serve_pooling(generation::Task task, net::HttpExchange& http) const {
  const net::TaskGroup::Hold owner = requests.hold();
  telemetry::Tracker& tracker = telemetry::Tracker::of(http);
  tracker.on_received();
  Result<std::string> reply = std::unexpected(shutting_down());
  if (owner) reply = co_await pool(task, http, tracker);
  if (!reply && reply.error().kind == ErrorKind::cancelled && requests.is_closed())
    reply = std::unexpected(shutting_down());
  co_await (reply ? net::serve_json(std::move(*reply), http)
                  : reply::send_error(http, reply.error()));
}

net::Task<Result<std::string>> ClientApi::pool(generation::Task task, net::HttpExchange& http,
                                               telemetry::Tracker& tracker) const {
  telemetry::RequestRecord& record = tracker.record();
  const Result<Caller> caller = access.identify(http.request());
  if (!caller) co_return std::unexpected(caller.error());
  record.tenant = caller->tenant.settings.name;
  Admission admission(admitted, *caller);
  Result<> outcome = co_await admission.take(1, 0);
  if (!outcome) co_return std::unexpected(outcome.error());

  std::optional<PreparedBatch> batch;
  record.preparing = Clock::now();
  outcome = co_await bodies.read(http, caller->share, [&](const std::string& body) {
    const JsonFields fields = parse_body(body);
    const models::NamedModel named = models.find(fields.required_string("model"));
    record.model = named.model.settings.name;
    batch.emplace(prepare_batch(named, *caller, task, fields));
    batch->fingerprint = take_fingerprint(body, *caller, named.model, batch->parts.size());
  });
  if (!outcome) co_return std::unexpected(outcome.error());
  tracker.on_prepared(batch->model.settings, *batch->parts[0].work,
                      {.model = batch->terms.model,
                       .choices = batch->parts.size(),
                       .prompt_tokens = batch->tokens});
  outcome = co_await admission.take(1, batch->tokens);
  if (!outcome) co_return std::unexpected(outcome.error());
  tracker.on_admitted(batch->parts.size());

  BatchParts parts(*batch, http, tracker);
  const net::HttpExchange::DisconnectGuard guard(http, [&] { parts.fail_all(client_has_left()); });
  record.outcome = outcome = co_await parts.run();
  record.usage = {.prompt_tokens = parts.tokens()};
  admission.settle_tokens(record.was_served() ? parts.tokens() : 0, Clock::now());
  if (!outcome) co_return std::unexpected(outcome.error());
  net::FairPool& writers = bodies.pools.pool_for(parts.result_bytes() + http.body_bytes());
  co_return co_await writers.run(caller->share, [&] {
    return api::write_pooling_reply(batch->terms, record.id, std::exchange(parts.results(), {}),
                                    parts.tokens());
  });
}

}  // namespace baton::request
