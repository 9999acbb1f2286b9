#include "api_client.h"

#include "baton/base/version.h"
#include "baton/fleet/worker.h"

namespace baton::fleet::kubernetes {

// Returns what the server's paths begin with.
std::string ApiClient::open_call() {
  Cluster cluster = Cluster::find(environment_);
  if (cluster.tls != pem_) {
    tls_ = cluster.tls ? net::make_client_tls_from(*cluster.tls) : nullptr;
    pem_ = std::move(cluster.tls);
  }
  name_space_ = asked_namespace_.empty() ? cluster.own_namespace : asked_namespace_;
  server_ = cluster.server;
  net::HttpCall& call = call_.emplace(server_, std::chrono::seconds(3), tls_);
  call.add_header("Accept", net::kJsonType);
  call.add_header("User-Agent", fmt::format("baton/{}", version()));
  authorize(call, cluster.token);
  return std::move(cluster.path_prefix);
}

std::unexpected<Refusal> ApiClient::no_reply(const Error& error) const {
  return std::unexpected(Refusal{.reason = fmt::format("no reply from the API server at {}: {}",
                                                       server_.to_string(), error.message)});
}

net::Task<ApiClient::Reply<void>> ApiClient::send(ApiRequest request, Duration time) {
  const auto prefix = catching([this] { return open_call(); });
  if (!prefix) co_return std::unexpected(Refusal{.reason = prefix.error().message});
  deadline_ = Clock::now() + time;
  const std::string path = *prefix + request.path(name_space_);
  const auto status = co_await call_->send("GET", path, {}, deadline_);
  if (!status) co_return no_reply(status.error());
  if (*status == 200) co_return {};
  const auto body = co_await call_->read_all(deadline_);
  co_return std::unexpected(read_refusal(request, name_space_, *status, body.value_or("")));
}

net::Task<ApiClient::Reply<std::string_view>> ApiClient::read_some() {
  const auto bytes = co_await call_->read_some(deadline_);
  if (!bytes) co_return no_reply(bytes.error());
  co_return *bytes;
}

net::Task<ApiClient::Reply<std::string>> ApiClient::fetch(ApiRequest request) {
  const auto sent = co_await send(std::move(request), std::chrono::seconds(30));
  if (!sent) co_return std::unexpected(sent.error());
  auto body = co_await call_->read_all(deadline_);
  if (!body) co_return no_reply(body.error());
  co_return std::move(*body);
}

void ApiClient::cancel() {
  if (call_) call_->cancel();
}

}  // namespace baton::fleet::kubernetes
