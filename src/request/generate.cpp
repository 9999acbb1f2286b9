#include "baton/request/routes.h"

#include "admission.h"
#include "choices.h"
#include "fingerprint.h"
#include "stored_turn.h"
#include "traffic.h"

namespace baton::request {
namespace {

// A request that refers to stored responses is read twice: to find which, and again with them.
net::Task<Result<>> read_with_store(const BodyReader& bodies, net::HttpExchange& http,
                                    TenantShare tenant, StoredTurn& turn, auto prepare_body) {
  const auto finish = [&](const std::string& body, const JsonFields& fields) {
    prepare_body(body, fields, &turn.resolve(fields));
    turn.drop_history();
  };
  std::string kept_body;
  Result<> outcome = co_await bodies.read(http, tenant, [&](const std::string& body) {
    const JsonFields fields = parse_body(body);
    if (turn.must_load(fields)) {
      kept_body = body;
    } else {
      finish(body, fields);
    }
  });
  if (!outcome || kept_body.empty()) co_return outcome;

  const Result<std::size_t> loaded = co_await turn.load();
  if (!loaded) co_return std::unexpected(loaded.error());
  if (Result<> held = http.hold_bytes(*loaded); !held) co_return held;
  http.request().body = std::move(kept_body);
  co_return co_await bodies.read_unpacked(
      http, tenant, *loaded, [&](const std::string& body) { finish(body, parse_body(body)); });
}

}  // namespace

net::Task<> ClientApi::serve_generation(api::Protocol protocol, net::HttpExchange& http) const {
  const net::TaskGroup::Hold owner = requests.hold();
  telemetry::Tracker& tracker = telemetry::Tracker::of(http);
  tracker.on_received();

  reply::Sender sender(http, protocol, bodies.pools);
  Result<> outcome;
  try {
    outcome = owner ? co_await generate(http, sender, tracker) : std::unexpected(shutting_down());
  } catch (const std::bad_alloc& exception) {
    outcome = std::unexpected(error_of(exception));
  }
  if (!outcome && outcome.error().kind == ErrorKind::cancelled && requests.is_closed())
    outcome = std::unexpected(shutting_down());
  tracker.record().outcome = outcome;
  if (!outcome) co_await sender.send_failure(outcome.error());
}

net::Task<Result<>> ClientApi::generate(net::HttpExchange& http, reply::Sender& sender,
                                        telemetry::Tracker& tracker) const {
  telemetry::RequestRecord& record = tracker.record();
  // A reload may have revoked the key since the head was screened.
  const Result<Caller> caller = access.identify(http.request());
  if (!caller) co_return std::unexpected(caller.error());
  record.tenant = caller->tenant.settings.name;
  // A caller that is over its limits is refused before any work.
  Admission admission(admitted, *caller);
  if (Result<> taken = co_await admission.take(1, 0); !taken) co_return taken;

  std::optional<PreparedRequest> request;
  record.preparing = Clock::now();
  const api::Protocol protocol = sender.terms().protocol;
  const auto prepare_body = [&](const std::string& body, const JsonFields& fields,
                                const api::Stored* stored) {
    const models::NamedModel named = models.find(fields.required_string("model"));
    record.model = named.model.settings.name;
    request.emplace(prepare(named, *caller, protocol, fields, record.id, stored));
    request->fingerprint = take_fingerprint(body, *caller, named.model, request->prompts.size());
  };
  std::unique_ptr<StoredTurn> turn;
  Result<> outcome;
  if (store != nullptr && protocol == api::Protocol::responses) {
    turn = std::make_unique<StoredTurn>(*this, *caller);
    outcome = co_await read_with_store(bodies, http, caller->share, *turn, prepare_body);
    if (outcome) outcome = co_await turn->check_store();
  } else {
    outcome = co_await bodies.read(http, caller->share, [&](const std::string& body) {
      prepare_body(body, parse_body(body), nullptr);
    });
  }
  if (!outcome) co_return outcome;
  tracker.on_prepared(request->model.settings, *request->prompts[0], request->terms);
  outcome = co_await admission.take(request->terms.choices, request->terms.prompt_tokens);
  if (!outcome) {
    record.outcome = outcome;
    note_traffic(*request, record, nullptr, recorder);
    co_return outcome;
  }
  tracker.on_admitted(request->choices());

  outcome = sender.begin(std::move(request->terms), record.id, request->model.text.tokenizer(),
                         caller->share, request->bytes);
  Choices choices(*request, sender, tracker);
  const net::HttpExchange::DisconnectGuard guard(http,
                                                 [&] { choices.fail_all(client_has_left()); });
  if (outcome) outcome = co_await choices.run(keep_alive);
  record.usage = choices.usage();
  record.finishes = choices.finishes();
  record.outcome = outcome;
  note_traffic(*request, record, &choices, recorder);
  const std::size_t tokens = record.usage.prompt_tokens + record.usage.completion_tokens;
  admission.settle_tokens(record.was_served() ? tokens : 0, Clock::now());
  if (outcome && turn) outcome = co_await turn->keep(sender, record.usage);
  if (!outcome) co_return outcome;
  co_return co_await sender.send_end(record.usage);
}

}  // namespace baton::request
