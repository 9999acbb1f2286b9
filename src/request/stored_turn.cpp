#include "stored_turn.h"

#include "admission.h"

namespace baton::request {
namespace {

constexpr auto kStorePatience = std::chrono::seconds(10);

std::string answer_about(store::Store& store, const store::Key& key, bool deletes) {
  std::optional<std::string> body;
  if (!deletes) {
    body = store.read_response(key, store::wall_time());
  } else if (store.erase(key, store::wall_time())) {
    body = fmt::format(R"({{"id":"resp_{}","object":"response","deleted":true}})", key.id);
  }
  if (!body) throw Failure(api::response_not_found("resp_" + key.id));
  return std::move(*body);
}

net::Task<Result<std::string>> read_or_delete(const ClientApi& service, net::HttpExchange& http) {
  const net::HttpMessage& request = http.request();
  const Result<Caller> caller = service.access.identify(request);
  if (!caller) co_return std::unexpected(caller.error());
  const std::string_view name = std::string_view(request.path).substr(kResponseFolder.size());
  if (name.contains('/') || request.method == "POST")
    co_return fail(ErrorKind::not_found, "there is no route {}", excerpt(request.path));
  if (service.store == nullptr) co_return fail(ErrorKind::not_found, "{}", api::kNoStore);
  const auto id = api::parse_response_id(name);
  if (!id) co_return std::unexpected(api::response_not_found(name));

  Admission admission(service.admitted, *caller);
  Result<> outcome = co_await admission.take(1, std::nullopt);
  std::string body;
  const auto work = [&](store::Store& store) {
    body = answer_about(store, {caller->tenant.settings.name, std::string(*id)},
                        request.method == "DELETE");
  };
  if (outcome) outcome = co_await use_store(service, caller->share, work);
  if (outcome) outcome = http.hold_bytes(body.size());
  if (!outcome) co_return std::unexpected(outcome.error());
  co_return body;
}

}  // namespace

net::Task<Result<>> use_store(const ClientApi& service, TenantShare tenant,
                              std::function<void(store::Store&)> work) {
  const TimePoint deadline = Clock::now() + kStorePatience;
  Result<> outcome = co_await service.store->threads().run(tenant, [&]() -> Result<> {
    if (Clock::now() < deadline) return catching([&] { work(*service.store); });
    return std::unexpected(Error{.kind = ErrorKind::unavailable,
                                 .message = "the store of responses is too slow or too busy",
                                 .code = "store_unavailable"});
  });
  if (!outcome && outcome.error().kind == ErrorKind::unavailable)
    service.telemetry.metrics.count_store_failure();
  co_return outcome;
}

bool StoredTurn::must_load(const JsonFields& body) {
  needs_ = api::read_store_needs(body);
  return needs_.has_references();
}

net::Task<Result<std::size_t>> StoredTurn::load() {
  Loaded& loaded = loaded_.emplace();
  std::size_t bytes = 0;
  const Result<> outcome = co_await use_store(service_, caller_.share, [&](store::Store& store) {
    const std::size_t most = service_.max_body_bytes;
    if (!needs_.previous.empty()) {
      auto items = store.read_history(key_of(needs_.previous), most, store::wall_time());
      if (!items)
        throw Failure(api::response_not_found("resp_" + needs_.previous, "previous_response_id"));
      loaded.history = api::to_array(std::move(*items));
      bytes = loaded.history.size();
    }
    // The rest of a response counts too, since it has to be unpacked and parsed.
    std::size_t room = most - std::min(bytes, most);
    for (const std::string& id : needs_.responses) {
      const auto response = store.read_response(key_of(id), store::wall_time(), room);
      if (!response) continue;
      room -= response->size();
      bytes += (loaded.outputs[id] = api::to_array(api::list_output(*response))).size();
    }
  });
  if (!outcome) co_return std::unexpected(outcome.error());
  co_return bytes;
}

const api::Stored& StoredTurn::resolve(const JsonFields& body) {
  stored_ = {needs_.is_kept ? secret_id() : ""};
  const bool refers_to_items = !needs_.responses.empty();
  if (refers_to_items) {
    input_ = api::resolve_input(body, loaded_->outputs);
    stored_.input = value_or_throw(loaded_->input_parser.parse(api::to_array(input_)));
  } else if (needs_.is_kept) {
    input_ = api::resolve_input(body, {});
  }
  if (!needs_.previous.empty())
    stored_.history = value_or_throw(loaded_->history_parser.parse(loaded_->history));
  return stored_;
}

void StoredTurn::drop_history() {
  loaded_.reset();
}

net::Task<Result<>> StoredTurn::check_store() {
  if (!needs_.is_kept || !service_.store->is_failing()) co_return {};
  co_return co_await use_store(service_, caller_.share,
                               [](store::Store& store) { store.try_writing(store::wall_time()); });
}

net::Task<Result<>> StoredTurn::keep(reply::Sender& sender, const generation::Usage& usage) {
  if (!needs_.is_kept) co_return {};
  co_return co_await use_store(service_, caller_.share, [&](store::Store& store) {
    store::Turn turn{needs_.previous, std::move(input_), sender.write_whole(usage)};
    // A summary takes the place of all that came before it.
    if (sender.terms().echo.compacts) turn.previous = turn.items = "";
    turn.items += api::list_output(turn.response);
    service_.telemetry.metrics.count_store_evictions(
        store.put(key_of(stored_.id), turn, store::wall_time()));
  });
}

net::Task<> serve_stored_response(const ClientApi& service, net::HttpExchange& http) {
  Result<std::string> body = co_await read_or_delete(service, http);
  co_await (body ? net::serve_json(std::move(*body), http) : reply::send_error(http, body.error()));
}

}  // namespace baton::request
