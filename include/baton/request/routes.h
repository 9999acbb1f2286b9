#pragma once

#include "baton/net/http_server.h"
#include "baton/reply/sender.h"
#include "baton/request/access.h"
#include "baton/request/body_reader.h"
#include "baton/telemetry/tracker.h"

namespace baton::request {

inline constexpr std::string_view kResponseFolder = "/v1/responses/";

// Serves the clients' routes under one reading of the config. It may be used from any thread.
struct ClientApi {
  // As HttpService::observe wants it.
  std::unique_ptr<net::HttpObserver> observe(net::HttpExchange& http, std::string_view route) const;
  // A request's whole life, from its body to its last byte.
  net::Task<> serve_generation(api::Protocol protocol, net::HttpExchange& http) const;
  net::Task<Result<>> generate(net::HttpExchange& http, reply::Sender& sender,
                               telemetry::Tracker& tracker) const;
  // The same for embeddings and for reranking.
  net::Task<> serve_pooling(generation::Task task, net::HttpExchange& http) const;
  net::Task<Result<std::string>> pool(generation::Task task, net::HttpExchange& http,
                                      telemetry::Tracker& tracker) const;

  Access& access;
  Allowance& admitted;  // choices, running or waiting
  BodyReader bodies;
  models::Catalog& models;
  telemetry::Telemetry& telemetry;
  sizing::Recorder* recorder;  // null unless traffic is recorded
  store::Store* store;         // null unless responses are kept
  const net::TaskGroup& requests;
  Duration keep_alive;
  std::size_t max_body_bytes;
};

// `service` must outlive the routes.
std::vector<net::HttpRoute> client_routes(const ClientApi& service);

}  // namespace baton::request
