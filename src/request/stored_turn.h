#pragma once

#include "baton/api/stored_responses.h"
#include "baton/request/routes.h"

namespace baton::request {

// Runs `work` on the store's threads, and gives its result or its Failure. A stalled store holds up
// only the requests that use it, and those for a bounded time.
net::Task<Result<>> use_store(const ClientApi& service, TenantShare tenant,
                              std::function<void(store::Store&)> work);

// What one request for a response takes from the store, and what it leaves there.
class StoredTurn {
 public:
  StoredTurn(const ClientApi& service, const Caller& caller) : service_(service), caller_(caller) {}

  // These two run in a BodyReader's work, and throw a Failure. If `must_load` says so, `load`
  // comes before `resolve`, whose result lasts until it is called again.
  bool must_load(const JsonFields& body);
  const api::Stored& resolve(const JsonFields& body);

  // Gives how many bytes it has loaded.
  net::Task<Result<std::size_t>> load();
  // Once the request is prepared.
  void drop_history();
  // So that no worker computes a reply for a store that is known to fail.
  net::Task<Result<>> check_store();
  // The client must not be told of the reply's end before this.
  net::Task<Result<>> keep(reply::Sender& sender, const generation::Usage& usage);

 private:
  store::Key key_of(std::string id) const { return {caller_.tenant.settings.name, std::move(id)}; }

  // What is large, and of no use once the request is prepared.
  struct Loaded {
    std::string history;
    std::map<std::string, std::string> outputs;  // by response
    JsonParser history_parser;
    JsonParser input_parser;
  };

  const ClientApi& service_;
  const Caller& caller_;
  api::StoreNeeds needs_;
  std::optional<Loaded> loaded_;
  api::Stored stored_;
  std::string input_;
};

// GET and DELETE of /v1/responses/ID.
net::Task<> serve_stored_response(const ClientApi& service, net::HttpExchange& http);

}  // namespace baton::request
