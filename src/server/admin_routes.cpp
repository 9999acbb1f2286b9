#include "baton/base/text.h"

#include "explain.h"
#include "prepare.h"
#include "reply_sender.h"
#include "routes.h"
#include "status_page.h"
#include "worker_routes.h"

namespace baton::server {
namespace {

net::Task<std::vector<ModelStatus>> model_statuses(Context& context) {
  std::vector<ModelStatus> statuses;
  for (ServedModel& model : context.models) {
    auto workers = co_await model.fleet.status();
    statuses.push_back({model.settings.name, model.text.cache_stats(), model.fleet.event_backlog(),
                        model.fleet.roster()->ready, std::move(workers)});
  }
  co_return statuses;
}

net::Task<> serve_metrics(Context& context, const net::HttpServer& client_port,
                          net::HttpExchange& http) {
  std::size_t waiting_for_slot = context.commons.slots.waiting();
  for (const ServedModel& model : context.models) waiting_for_slot += model.decode_slots.waiting();
  // First, since at shutdown the port may go while we wait.
  const ServerStatus server{.connections = client_port.connections(),
                            .bytes_in_flight = client_port.bytes_in_flight(),
                            .waiting_for_slot = waiting_for_slot,
                            .waiting_for_preparation = context.commons.preparation.queued()};
  const std::vector<ModelStatus> statuses = co_await model_statuses(context);
  co_await http.respond(200, "text/plain; version=0.0.4",
                        context.commons.metrics.render(server, statuses));
}

net::Task<> serve_explain(Context& context, net::HttpExchange& http) {
  const auto prepared = co_await context.commons.preparation.run(
      http, TenantShare(), Clock::now() + context.config.timeouts.queue,
      [&](std::string_view body) { return prepare_either(context, body); });
  if (!prepared) co_return co_await send_error(http, prepared.error());
  const PreparedRequest& request = **prepared;
  auto route = co_await request.model.fleet.explain(request.prompts[0].routing);
  if (!route) co_return co_await send_error(http, route.error());

  RequestRecord record(http.request());
  record.note_request(request);
  record.note_route(std::move(*route), request.model.fleet.roster());
  co_await net::serve_json(write_decision(record), http);
}

constexpr std::string_view kRequestsPath = "/requests/";

net::Task<> serve_request(const Context& context, net::HttpExchange& http) {
  const std::string_view id = std::string_view(http.request().path).substr(kRequestsPath.size());
  if (const auto record = context.commons.recent.find(id))
    return net::serve_json(write_request(*record), http);
  return send_error(http,
                    {ErrorKind::not_found, fmt::format("'{}' is not among the last {} requests",
                                                       excerpt(id), RecentRequests::kKept)});
}

net::Task<> serve_latest_requests(const Context& context, net::HttpExchange& http) {
  std::string list;
  for (const RequestRecord& record : context.commons.recent.latest(50))
    list += (list.empty() ? "" : ",") + write_request(record);
  return net::serve_json(fmt::format(R"({{"requests":[{}]}})", list), http);
}

}  // namespace

std::vector<net::HttpRoute> admin_routes(const CurrentContext& current,
                                         const net::HttpServer& client_port) {
  return {
      {"GET", "/", serve_status_page},
      {"GET", "/metrics", in_context(current, serve_metrics, std::cref(client_port))},
      {"POST", "/explain", in_context(current, serve_explain)},
      {"GET", "/requests", in_context(current, serve_latest_requests)},
      {"GET", std::string(kRequestsPath), in_context(current, serve_request)},
      {"GET", "/workers", in_context(current, serve_workers)},
      {"POST", "/workers", in_context(current, serve_worker_change, fleet::Standing::member)},
      {"POST", "/workers/drain",
       in_context(current, serve_worker_change, fleet::Standing::drained)},
      {"POST", "/workers/remove",
       in_context(current, serve_worker_change, fleet::Standing::removed)},
  };
}

}  // namespace baton::server
