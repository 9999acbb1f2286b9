#include "baton/worker/worker.h"

#include "baton/base/log.h"
#include "baton/net/http_server.h"

#include "http/event_publisher.h"
#include "http/introspection.h"
#include "http/service.h"
#include "transfer_secret.h"

namespace baton::worker {

using net::serve_json;

struct Worker::State {
  explicit State(Options worker_options)
      : options(std::move(worker_options)),
        text(ModelText::load(options.model)),
        model(options.engine == EngineKind::llama ? load_llama_model(options, text)
                                                  : load_sim_model(options, text)),
        settings(options, model->facts) {}

  // Closing the connections aborts their requests, and the ranks must still be there to answer.
  ~State() {
    http.reset();
    loop.call([this] {
      for (const auto& publisher : publishers) publisher->stop();
    });
    replays.join();
    loop.stop();
  }

  // A `both` worker serves without peers too.
  std::optional<std::string> load_secret() const {
    const auto secret = catching([this] { return load_transfer_secret(options); });
    if (secret || options.role != Role::both || options.transfer_secret_file)
      return value_or_throw(secret);
    log::warning("it shares no cache with other workers: {}", secret.error().message);
    return std::nullopt;
  }

  void open_transfer_ends() {
    const auto secret = load_secret();
    if (!secret) return;
    kv::Options transfer{
        .secret = *secret,
        .timeout = std::chrono::ceil<std::chrono::milliseconds>(options.transfer_timeout),
        .transports = options.transports,
        .shared_memory = options.shared_memory,
        .tls = options.transfer_tls,
        .fabric_provider = options.fabric_provider,
        .fabric_device = options.fabric_device};
    if (options.role == Role::prefill) {
      transfers.sender.emplace(kv::Peer{options.listen.host, options.bootstrap_port}, transfer);
      ports.bootstrap = transfers.sender->port();
    } else {
      transfers.receiver.emplace(transfer);
    }
    if (!settings.prefix_cache) return;
    transfer.timeout = std::chrono::ceil<std::chrono::milliseconds>(options.fetch_timeout);
    transfers.fetcher.emplace(transfer);
    fetch_options = transfer;
  }

  void start_publishers() {
    if (!settings.prefix_cache) return;
    loop.call([this] {
      publishers = EventPublisher::bind_all({options.listen.host, options.events_port},
                                            options.ranks, options.page_tokens);
    });
    for (const auto& publisher : publishers) loop.spawn(replays.hold(), publisher->serve_replays());
    ports.events = publishers.front()->port();
  }

  void start_rank(std::size_t rank) {
    const auto report = [this, rank](std::vector<Update> updates, std::vector<CacheEvent> events) {
      loop.post([this, rank, updates = std::move(updates), events = std::move(events)] {
        if (!events.empty()) publishers[rank]->publish(events);
        service.deliver(updates);
      });
    };
    std::optional<Lender::Endpoint> lending;
    const std::size_t port = options.fetch_port == 0 ? 0 : options.fetch_port + rank;
    if (port > UINT16_MAX) throw_invalid("--fetch-port leaves no port for rank {}", rank);
    if (fetch_options)
      lending = {{options.listen.host, static_cast<std::uint16_t>(port)}, *fetch_options};
    const Rank& started =
        ranks.emplace_back(settings, model->make_engine(settings), transfers, lending, report);
    if (started.lending_port()) ports.fetch.push_back(*started.lending_port());
  }

  net::Task<> serve_loads(net::HttpExchange& exchange) const {
    std::vector<RankStats> stats;
    stats.reserve(ranks.size());
    for (const Rank& rank : ranks) stats.push_back(rank.stats());
    return serve_json(write_loads(settings, stats), exchange);
  }

  net::Task<> serve_tokens(net::HttpExchange& exchange) const {
    auto body = catching([&] { return write_tokens(text, exchange.request().body); });
    if (body) co_return co_await serve_json(std::move(*body), exchange);
    co_await exchange.respond_error(body.error(), write_error(body.error()));
  }

  std::vector<net::HttpRoute> routes() {
    using std::bind_front;
    return {{"POST", "/generate", bind_front(&GenerateService::generate, &service)},
            {"POST", "/abort_request", bind_front(&GenerateService::abort, &service)},
            {"GET", "/health", bind_front(serve_json, "")},
            {"GET", "/server_info",
             bind_front(serve_json, write_server_info(options, settings, ports,
                                                      transfers.receiver.has_value()))},
            {"GET", "/model_info", bind_front(serve_json, write_model_info(options, text))},
            {"POST", "/tokenize", bind_front(&State::serve_tokens, this)},
            {"GET", "/v1/loads", bind_front(&State::serve_loads, this)}};
  }

  const Options options;
  const ModelText text;
  const std::unique_ptr<Model> model;
  const Settings settings;
  Ports ports;
  std::optional<kv::Options> fetch_options;

  net::EventLoop loop{"http"};
  EventPublisher::List publishers;
  net::TaskGroup replays;
  TransferEnds transfers;
  std::deque<Rank> ranks;
  GenerateService service{options, settings, text, ranks, transfers};
  std::optional<net::HttpServer> http;
};

Worker::Worker(const Options& options) : state_(std::make_unique<State>(options)) {
  state_->open_transfer_ends();
  state_->start_publishers();
  for (std::size_t rank = 0; rank < options.ranks; ++rank) state_->start_rank(rank);
  state_->http.emplace(options.listen, std::vector{&state_->loop},
                       net::HttpService{state_->routes(), [](const Error& error, std::string_view) {
                                          return write_error(error);
                                        }});
}

Worker::~Worker() = default;

const net::Address& Worker::address() const {
  return state_->http->address();
}

}  // namespace baton::worker
