#pragma once

#include "baton/net/http_call.h"

#include "api_request.h"
#include "cluster.h"

namespace baton::fleet::kubernetes {

// Makes one request at a time to the API server. Used on one event loop.
class ApiClient {
 public:
  template <class T>
  using Reply = std::expected<T, Refusal>;

  // With no namespace, it uses baton's own.
  explicit ApiClient(std::string name_space) : asked_namespace_(std::move(name_space)) {}

  // It succeeds with status 200. The whole reply must come within `time`.
  net::Task<Reply<void>> send(ApiRequest request, Duration time);
  // The next bytes of the body, which are none at its end.
  net::Task<Reply<std::string_view>> read_some();
  net::Task<Reply<std::string>> fetch(ApiRequest request);

  // Makes the running request fail.
  void cancel();
  void close() { call_.reset(); }
  const std::string& name_space() const { return name_space_; }

 private:
  std::string open_call();
  std::unexpected<Refusal> no_reply(const Error& error) const;

  const Environment environment_ = Environment::read();
  const std::string asked_namespace_;
  std::string name_space_;
  net::Address server_;
  // The context is made again only when the certificates change.
  std::optional<net::ClientPem> pem_;
  net::TlsContext tls_;
  std::optional<net::HttpCall> call_;
  TimePoint deadline_;
};

}  // namespace baton::fleet::kubernetes
