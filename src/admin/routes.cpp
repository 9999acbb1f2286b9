#include "baton/admin/routes.h"

#include "baton/api/request.h"
#include "baton/base/text.h"
#include "baton/request/prepare.h"

#include "explain.h"
#include "sizing_route.h"
#include "status_page.h"
#include "worker_routes.h"

namespace baton::admin {
namespace {

using reply::send_error;
using telemetry::RecentRequests;

constexpr std::string_view kRequestsPath = "/requests/";

net::Task<> serve_metrics(const telemetry::Metrics& metrics, models::Catalog& models,
                          telemetry::ServerStatus server, net::HttpExchange& http) {
  co_await http.respond(200, "text/plain; version=0.0.4", co_await metrics.render(server, models));
}

// The body is a chat's or a completion's, and may name a `tenant`.
net::Task<> serve_explain(models::Catalog& models, request::Access& access,
                          const request::BodyReader& bodies, net::HttpExchange& http) {
  std::optional<request::PreparedRequest> prepared;
  const Result<> read = co_await bodies.read(http, TenantShare(), [&](const std::string& text) {
    const JsonFields body = request::parse_body(text);
    prepared.emplace(prepare(models.find(body.required_string("model")),
                             access.find(body.string("tenant")), api::chat_or_completion(body),
                             body, ""));
  });
  if (!read) co_return co_await send_error(http, read.error());
  const models::ServedModel& model = prepared->model;
  auto route = co_await model.fleet.explain(prepared->prompts[0]->routing);
  if (!route) co_return co_await send_error(http, route.error());

  RequestRecord record;
  record.note_work(model.settings, *prepared->prompts[0], prepared->terms.prompt_tokens);
  record.note_route(std::move(*route), model.fleet.roster());
  co_await net::serve_json(write_decision(record), http);
}

net::Task<> serve_request(const RecentRequests& recent, net::HttpExchange& http) {
  const std::string_view id = std::string_view(http.request().path).substr(kRequestsPath.size());
  if (const auto record = recent.find(id)) return net::serve_json(write_request(*record), http);
  return send_error(http,
                    {ErrorKind::not_found, fmt::format("'{}' is not among the last {} requests",
                                                       excerpt(id), RecentRequests::kKept)});
}

net::Task<> serve_latest_requests(const RecentRequests& recent, net::HttpExchange& http) {
  std::string list;
  for (const RecentRequests::Record& record : recent.latest(50))
    list += (list.empty() ? "" : ",") + write_request(*record);
  return net::serve_json(fmt::format(R"({{"requests":[{}]}})", list), http);
}

}  // namespace

std::vector<net::HttpRoute> admin_routes(models::Catalog& models, request::Access& access,
                                         const request::BodyReader& bodies,
                                         const telemetry::Telemetry& telemetry,
                                         const std::filesystem::path& directory,
                                         std::function<telemetry::ServerStatus()> server) {
  using std::bind_front;
  using std::ref;
  const auto metrics = [&, status = std::move(server)](net::HttpExchange& http) {
    return serve_metrics(telemetry.metrics, models, status(), http);
  };
  const auto changing_to = [&](fleet::Standing standing) {
    return bind_front(serve_worker_change, ref(models), ref(bodies), ref(directory), standing);
  };
  return {
      {"GET", "/", serve_status_page},
      {"GET", "/metrics", metrics},
      {"POST", "/explain", bind_front(serve_explain, ref(models), ref(access), ref(bodies))},
      {"GET", "/requests", bind_front(serve_latest_requests, ref(telemetry.recent))},
      {"GET", std::string(kRequestsPath), bind_front(serve_request, ref(telemetry.recent))},
      {"GET", "/sizing", bind_front(serve_sizing, ref(models))},
      {"GET", "/workers", bind_front(serve_workers, ref(models))},
      {"POST", "/workers", changing_to(fleet::Standing::member)},
      {"POST", "/workers/drain", changing_to(fleet::Standing::drained)},
      {"POST", "/workers/remove", changing_to(fleet::Standing::removed)},
  };
}

}  // namespace baton::admin
