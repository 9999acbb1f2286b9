#include "worker_monitor.h"

#include "baton/base/log.h"
#include "baton/base/low_memory.h"

#include "polled_feed.h"
#include "published_feed.h"

namespace baton::fleet {
namespace {

using namespace std::chrono_literals;
using engines::WorkerFacts;

constexpr auto kRetryInterval = 250ms;
// Adapters come and go while a worker runs.
constexpr auto kAdapterInterval = 5s;
// Kubernetes probes pods itself, so those with no requests share this many probes a second.
constexpr std::size_t kIdlePodProbes = 10;

struct EventAddresses {
  std::optional<net::Address> live;
  std::optional<net::Address> replay;
};

// The config comes before what the worker advertises. It names rank 0's ports, and each further
// rank takes the next.
EventAddresses event_addresses(const WorkerConfig& config, const WorkerFacts& facts,
                               std::size_t rank) {
  const auto choose = [&](std::optional<net::Address> address, const std::string& advertised_host,
                          std::optional<std::uint16_t> advertised_port) {
    if (address) {
      address->port += rank;
    } else if (advertised_port) {
      address = {advertised_host.empty() ? config.address.host : advertised_host, *advertised_port};
    }
    if (const auto host = config.claims.host_of(rank, facts.ranks); address && !host.empty())
      address->host = host;
    return address;
  };
  if (facts.event_ports.empty())
    return {choose(config.kv_events, "", {}), choose(config.kv_replay, "", {})};
  const engines::EventPorts& told = facts.event_ports[rank];
  return {choose(config.kv_events, told.host, told.live),
          choose(config.kv_replay, told.replay_host, told.replay)};
}

// The index has a gap after a feed has thrown, so `on_throw` has all of them start over.
template <class Feed>
net::Task<> run_feed(std::shared_ptr<Feed> feed, std::function<void()> on_throw) {
  try {
    co_await feed->run();
  } catch (const std::exception& exception) {
    log::exception("a worker's feed", exception);
    on_throw();
  }
}

// Throws a Failure if the worker is not what its config says.
void check_against_config(const WorkerFacts& facts, const WorkerConfig& config,
                          const ModelTraits& model) {
  if (facts.role.value_or(config.role) != config.role) {
    throw_invalid("it runs in the role {}, but the config says {}", to_string(*facts.role),
                  to_string(config.role));
  }
  if (model.task != generation::Task::generate && config.role != Role::both)
    throw_invalid("a model with the task {} needs the role both", to_string(model.task));
  if (const auto difference = find_difference(model.identity, facts.model);
      difference && config.claims.verify_model)
    throw_invalid("it runs another model than '{}': {}", model.name, *difference);
  if (const std::size_t hosts = config.claims.rank_hosts.size();
      hosts > 0 && facts.ranks % hosts != 0)
    throw_invalid("its {} ranks cannot be shared evenly among {} rank_hosts", facts.ranks, hosts);
}

}  // namespace

net::Task<> WorkerMonitor::run(std::shared_ptr<WorkerMonitor> self) {
  for (bool is_done = false; !is_done;) {
    try {
      if (self->phase_ == Phase::serving) co_await self->keep_watch();
      if (self->phase_ == Phase::retired) co_await self->see_requests_out();
      is_done = true;
    } catch (const std::exception& exception) {
      // The worker stays in service, and is met again as if it had just come up.
      log::exception("a worker's monitor", exception);
      self->call_.reset();
      self->stop_feeds();
      is_done = self->phase_ != Phase::serving;
    }
    if (!is_done) co_await self->wakeup_.wait_for(kRetryInterval);
  }
}

std::function<void()> WorkerMonitor::call_on_own_loop(void (WorkerMonitor::*method)()) {
  return [&loop = net::EventLoop::current(), monitor = weak_from_this(), method] {
    const WaitForMemory wait;
    loop.post([monitor, method] {
      if (const auto alive = monitor.lock()) std::invoke(method, *alive);
    });
  };
}

bool WorkerMonitor::adopt(const WorkerConfig& config, const Monitoring& settings) {
  const auto nature = [](const WorkerConfig& worker, const Monitoring& monitoring) {
    return std::tie(worker.engine, worker.role, worker.kv_events, worker.kv_replay, worker.claims,
                    worker.pod, monitoring.model);
  };
  const bool sharing_changes = settings.has_other_routers != settings_.has_other_routers;
  if (nature(config, settings) != nature(*config_, settings_) ||
      (sharing_changes && config.events_are_polled()))
    return false;
  settings_ = settings;
  if (sharing_changes && facts_) {
    follow_load(*facts_);
    routing_.report_load(id_, {});
  }
  const auto access = [](const WorkerConfig& worker) {
    return std::tie(worker.tls, worker.keys.api, worker.keys.admin, worker.keys.signing,
                    worker.origin);
  };
  if (access(config) == access(*config_)) return true;
  *config_ = config;
  if (facts_) routing_.update(describe());
  return true;
}

std::shared_ptr<const Worker> WorkerMonitor::describe() const {
  return std::make_shared<Worker>(id_, *config_, *facts_, vitals_);
}

net::Task<> WorkerMonitor::keep_watch() {
  Duration pause = kRetryInterval;
  while (true) {
    const std::optional<std::string> reason = co_await serve_while_healthy();
    const bool stays_down = reason && !facts_ && idle_period() > 1;
    pause = stays_down ? std::min<Duration>(pause * 2, idle_period() * 1s) : kRetryInterval;
    facts_.reset();
    stop_feeds();
    if (must_stop()) co_return;
    if (reason && *reason != logged_reason_) {
      log::warning("{} worker {} is down: {}", to_string(config_->role), config_->url(), *reason);
      logged_reason_ = *reason;
      routing_.set_down(id_, *reason);
    }
    co_await wakeup_.wait_for(pause);
  }
}

std::int64_t WorkerMonitor::idle_period() const {
  return config_->pods ? static_cast<std::int64_t>(settings_.pods / kIdlePodProbes) : 0;
}

net::Task<> WorkerMonitor::wait_for_next_probe() {
  const TimePoint start = Clock::now();
  if (co_await wakeup_.wait_for(health_.next_probe_in())) co_return;
  while (idle_period() > 1 && health_.misses() == 0 && !has_lost_a_feed_ &&
         !vitals_->is_watched() && vitals_->last_output() < start && vitals_->failures() == 0) {
    // All idle pods wake at the same moment, which costs the loop one wake-up a second.
    const auto second = std::chrono::floor<std::chrono::seconds>(Clock::now()) + 1s;
    if (co_await wakeup_.wait_until(second)) co_return;
    const std::int64_t turn = second.time_since_epoch().count() + static_cast<std::int64_t>(id_);
    if (turn % std::max<std::int64_t>(idle_period(), 1) == 0) co_return;
  }
}

// A worker that hangs is often taken out for it, and its requests must not wait for their timeouts.
net::Task<> WorkerMonitor::see_requests_out() {
  phase_ = Phase::draining;
  while (true) {
    const TimePoint due = Clock::now() + health_.next_probe_in();
    while (!must_stop() && co_await wakeup_.wait_until(due)) {
    }
    if (must_stop() || !vitals_->is_watched()) co_return;
    const Health::Probe result = co_await probe();
    const auto leave = health_.judge(result, Clock::now());
    if (!must_stop() && leave && leave->is_silent) co_return vitals_->give_up_on_requests();
  }
}

void WorkerMonitor::retire() {
  stop();
  phase_ = Phase::retired;
}

void WorkerMonitor::suspect() {
  suspected_ = true;
  wakeup_.notify();
}

void WorkerMonitor::stop() {
  phase_ = Phase::stopped;
  stop_feeds();
  if (call_) call_->cancel();
  wakeup_.notify();
}

net::Task<Result<engines::Answer>> WorkerMonitor::ask(engines::Probe probe) {
  if (must_stop()) co_return fail(ErrorKind::cancelled, "stopping");
  authorize(call_.emplace(config_->address, settings_.connect_timeout, config_->tls),
            config_->keys.api);
  auto response = co_await call_->fetch(probe.method, probe.path, std::string(probe.body),
                                        settings_.probe_timeout);
  call_.reset();
  if (must_stop()) co_return fail(ErrorKind::cancelled, "stopping");
  if (!response) co_return std::unexpected(response.error());
  if (probe.required && response->status == 401)
    co_return fail(ErrorKind::invalid,
                   "{} answered with status 401; check the worker's api_key_file", probe.path);
  // A busy worker's answer says nothing of whether it has the route.
  const bool busy = response->status == 429 || response->status == 503;
  if (response->status != 200 && (probe.required || busy))
    co_return fail(ErrorKind::upstream, "{} answered with status {}", probe.path, response->status);
  co_return engines::Answer{response->status, std::move(response->body)};
}

net::Task<Health::Probe> WorkerMonitor::probe() {
  const TimePoint start = Clock::now();
  const bool is_deep = facts_ && !facts_->deep_health_path.empty();
  const auto answer =
      co_await ask({is_deep ? facts_->deep_health_path : engines::kHealthPath, true});
  Health::Probe result{.gave_output = vitals_->last_output() > start,
                       .failed_requests = vitals_->failures(),
                       .failed_handoffs = vitals_->failed_handoffs()};
  if (answer) co_return result;
  result.outcome = std::unexpected(answer.error());
  result.went_unanswered =
      Clock::now() - start >= std::min(settings_.connect_timeout, settings_.probe_timeout);
  co_return result;
}

net::Task<Result<WorkerFacts>> WorkerMonitor::read_facts() {
  suspected_ = false;
  engines::Answers answers;
  for (const engines::Probe& probe : config_->engine->probes()) {
    if (probe.is_wanted != nullptr && !probe.is_wanted(answers)) continue;
    auto answer = co_await ask(probe);
    if (!answer) co_return std::unexpected(answer.error());
    answers.emplace(probe.path, std::move(*answer));
  }
  co_return catching([&] {
    WorkerFacts facts =
        config_->engine->read_facts(answers, config_->claims, settings_.model.identity.type);
    check_against_config(facts, *config_, settings_.model);
    engines::fit_to_task(settings_.model.task, facts);
    facts.layout.revision = config_->pod.revision;
    facts.layout.image = config_->pod.image;
    facts.layout.cache_flags = config_->pod.cache_flags;
    if (facts.model_name.empty()) facts.model_name = settings_.model.name;
    if (!facts.context_tokens) facts.context_tokens = settings_.model.context_tokens;
    if (!facts.context_tokens)
      throw_invalid(
          "neither it nor the model's config.json names a context length; set context_length");
    return facts;
  });
}

net::Task<> WorkerMonitor::refresh_adapters() {
  if (!config_->engine->traits.lists_adapters) co_return;
  const auto answer = co_await ask({engines::kModelsPath, true});
  if (!answer) co_return;
  auto adapters = engines::read_listed_adapters(answer->body);
  if (adapters == facts_->adapters) co_return;
  facts_->adapters = std::move(adapters);
  routing_.update(describe());
}

net::Task<std::optional<std::string>> WorkerMonitor::serve_while_healthy() {
  const Health::Probe result = co_await probe();
  const bool may_join = health_.may_join(result, Clock::now());
  if (!result.outcome) co_return result.outcome.error().message;
  if (!may_join) co_return std::nullopt;
  const auto facts = co_await read_facts();
  if (!facts) co_return facts.error().message;

  const auto followed = catching([&] { return make_feeds(*facts); });
  if (!followed) co_return followed.error().message;
  vitals_->forgive(Clock::now());
  announce(*facts, *followed);
  facts_ = *facts;
  routing_.set_up(describe(), *followed);
  for (const auto& feed : feeds_)
    feed->loop().spawn(tasks_.hold(), run_feed(feed, call_on_own_loop(&WorkerMonitor::lose_feed)));
  logged_reason_.clear();
  co_return co_await watch();
}

void WorkerMonitor::announce(const WorkerFacts& facts, bool cache_is_followed) const {
  const std::string url = config_->url();
  log::info("{} worker {} is up: version {}, {} rank(s), {}, a context of {} tokens{}",
            to_string(config_->role), url, facts.version, facts.ranks, facts.layout.describe(),
            *facts.context_tokens, facts.deterministic ? ", deterministic" : "");
  for (const std::string& warning : facts.warnings) log::warning("{}: {}", url, warning);
  if (config_->role == Role::decode || settings_.model.task != generation::Task::generate) return;
  if (!facts.has_prefix_cache) {
    log::warning("{} has no prefix cache, so it gets no cache credit and is routed by load alone",
                 url);
  } else if (cache_is_followed && !facts.events_show_salt) {
    log::info(
        "{}: its KV events may not name a salt or an adapter, so a prefix that is sent under "
        "several gets no cache credit",
        url);
  }
}

net::Task<std::optional<std::string>> WorkerMonitor::watch() {
  TimePoint adapters_due = Clock::now() + kAdapterInterval;
  while (!must_stop()) {
    co_await wait_for_next_probe();
    const Health::Probe result = co_await probe();
    if (must_stop()) break;
    if (std::exchange(has_lost_a_feed_, false)) co_return std::nullopt;
    if (const auto leave = health_.judge(result, Clock::now())) {
      // It leaves first, so that its requests are not sent back to it.
      routing_.set_down(id_, leave->reason);
      if (leave->is_silent) vitals_->give_up_on_requests();
      co_return leave->reason;
    }
    if (!result.outcome) {
      if (health_.misses() > 0) {
        log::info("{} missed probe {} of {}: {}", config_->url(), health_.misses(),
                  Health::kResultsToLeave, result.outcome.error().message);
      }
      continue;
    }
    if (suspected_) {
      auto current = co_await read_facts();
      if (!current && current.error().kind == ErrorKind::invalid) co_return current.error().message;
      if (current) current->adapters = facts_->adapters;
      if (current && *current != *facts_) co_return "it restarted with other settings";
    }
    if (Clock::now() >= adapters_due) {
      co_await refresh_adapters();
      adapters_due = Clock::now() + kAdapterInterval;
    }
  }
  co_return "stopping";
}

bool WorkerMonitor::make_feeds(const WorkerFacts& facts) {
  follow_load(facts);
  if (!facts.has_prefix_cache) return false;
  const auto setup_on = [&](net::EventLoop& loop) {
    return EventFeed::Setup{routing_, id_, facts.event_page_size, loop};
  };
  if (config_->events_are_polled()) {
    if (config_->role == Role::decode || settings_.has_other_routers) return false;
    // On our own loop, since it shares `config_` with us.
    feeds_.push_back(std::make_shared<PolledFeed>(config_, setup_on(net::EventLoop::current())));
    return true;
  }

  for (std::size_t rank = 0; rank < facts.ranks; ++rank) {
    const auto [events, replay] = event_addresses(*config_, facts, rank);
    if (!events) return false;
    const PublishedFeed::Options options{
        .rank = rank,
        .events = *events,
        .replay = replay,
        .counts_copies = facts.events_count_copies,
        .on_disconnect = call_on_own_loop(&WorkerMonitor::suspect)};
    feeds_.push_back(std::make_shared<PublishedFeed>(
        fmt::format("{} rank {}", config_->url(), rank), setup_on(event_loops_.next()), options));
  }
  return true;
}

void WorkerMonitor::follow_load(const WorkerFacts& facts) {
  if (load_feed_) std::exchange(load_feed_, nullptr)->stop();
  if (!settings_.has_other_routers || config_->engine->traits.load_path.empty()) return;
  load_feed_ = std::make_shared<LoadFeed>(id_, config_, facts, routing_);
  net::EventLoop::current().spawn(
      tasks_.hold(), run_feed(load_feed_, call_on_own_loop(&WorkerMonitor::lose_feed)));
}

void WorkerMonitor::stop_feeds() {
  const WaitForMemory wait;
  if (load_feed_) std::exchange(load_feed_, nullptr)->stop();
  for (const auto& feed : feeds_) feed->stop();
  feeds_.clear();
}

}  // namespace baton::fleet
