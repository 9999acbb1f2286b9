#include "routing_strand.h"

#include "baton/base/log.h"
#include "baton/base/low_memory.h"
#include "baton/engines/events.h"

namespace baton::fleet {
namespace {

using State = WorkerStatus::State;

// In ranks times the requests for which they are weighed.
constexpr std::size_t kMostWorkOnALoop = 8192;
// Reading a thread's CPU time is a system call.
constexpr int kChangesPerSample = 16;

Duration thread_cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

// The CPU time of a short stretch of work. A reading takes a good part of that, and is left out.
class CpuTimer {
 public:
  Duration elapsed() const { return thread_cpu_time() - start_ - (start_ - before_); }

 private:
  Duration before_ = thread_cpu_time();
  Duration start_ = thread_cpu_time();
};

routing::WorkerSpec spec_of(const Worker& worker, bool cache_is_followed) {
  const engines::WorkerFacts& facts = worker.facts;
  routing::WorkerSpec spec{.role = worker.config.role,
                           .ranks = facts.ranks,
                           .pinnable = facts.pinnable,
                           .events_show_salt = facts.events_show_salt,
                           .context_tokens = *facts.context_tokens,
                           .layout = facts.layout};
  spec.max_prompt_tokens =
      std::min(facts.max_prompt_tokens.value_or(SIZE_MAX), spec.context_tokens - 1);
  spec.has_events = cache_is_followed;
  spec.hides_checkpoints = facts.hides_checkpoints;
  spec.capacity_tokens = facts.capacity_tokens;
  spec.max_running = facts.max_running;
  spec.pipeline_stages = facts.pipeline_stages;
  spec.computes_prompts = facts.computes_prompts;
  spec.takes_handoffs = facts.takes_handoffs;
  spec.shares_prefixes = !facts.fetch_endpoints.empty();
  spec.deterministic = facts.deterministic;
  if (facts.has_prefix_cache) spec.block_size = engines::block_size_for(facts.event_page_size);
  return spec;
}

std::shared_ptr<const Worker> presume(routing::WorkerId id, const WorkerConfig& config,
                                      const ModelTraits& model) {
  engines::WorkerFacts facts = config.engine->presume_facts(config.claims, model.identity.type);
  facts.layout = {.engine = std::string(config.engine->traits.name),
                  .page_size = 0,
                  .revision = config.pod.revision,
                  .image = config.pod.image,
                  .cache_flags = config.pod.cache_flags};
  if (!facts.context_tokens) facts.context_tokens = model.context_tokens.value_or(INT32_MAX);
  return std::make_shared<Worker>(id, config, std::move(facts));
}

std::string_view meaning_of(routing::Alert alert) {
  constexpr std::array<std::string_view, routing::kAlertNames.size()> kMeanings{
      "it publishes no KV events, so its cache is modelled from the prompts that we send it",
      "it keeps reporting smaller cache hits than we predict, so they count for less",
      "it computes new blocks and announces none, so its cache is modelled and counts for less; "
      "check its event settings and ports",
      "its events have another block size than it reports, so its cache is modelled and counts for "
      "less"};
  return kMeanings.at(std::to_underlying(alert));
}

}  // namespace

void RoutingStrand::set_settings(const routing::Settings& settings) {
  change([this, settings] { router_.set_settings(settings); });
}

void RoutingStrand::enrol(routing::WorkerId id, WorkerConfig worker, ModelTraits model) {
  change([this, id, worker = std::move(worker), model = std::move(model)] {
    statuses_.resize(std::max(statuses_.size(), id + 1));
    presumed_.resize(statuses_.size());
    router_.enrol(id);
    await_contact(id, worker, model);
  });
}

void RoutingStrand::readmit(routing::WorkerId id, WorkerConfig worker, ModelTraits model) {
  change([this, id, worker = std::move(worker), model = std::move(model)] {
    await_contact(id, worker, model);
  });
}

void RoutingStrand::await_contact(routing::WorkerId id, const WorkerConfig& worker,
                                  const ModelTraits& model) {
  presumed_[id] = presume(id, worker, model);
  router_.presume(id, spec_of(*presumed_[id], false));
  statuses_[id] = {.config = worker, .down_because = "not contacted yet"};
  publish_roster();
}

void RoutingStrand::retire(routing::WorkerId id, Standing standing, std::weak_ptr<Vitals> vitals) {
  change([this, id, standing, vitals = std::move(vitals)] {
    const WorkerConfig config = statuses_[id].config;
    presumed_[id] =
        std::make_shared<Worker>(Worker{.id = id, .config = config, .standing = standing});
    statuses_[id] = {
        .config = config,
        .state = State::down,
        .down_because = standing == Standing::drained ? "it was drained" : "it was removed",
        .standing = standing,
        .vitals = vitals};
    router_.retire(id);
    publish_roster();
  });
}

void RoutingStrand::wait_for_contact(Duration timeout) {
  std::promise<void> waiter;
  const std::future<void> contacted = waiter.get_future();
  change([this, waiter = std::move(waiter)]() mutable {
    contact_waiters_.push_back(std::move(waiter));
    tell_if_all_contacted();
  });
  contacted.wait_for(timeout);
}

routing::Survey RoutingStrand::survey() {
  std::packaged_task<routing::Survey()> task([this] { return router_.survey(); });
  std::future<routing::Survey> answer = task.get_future();
  strand_.post(std::move(task));
  return answer.get();
}

void RoutingStrand::catch_up() {
  std::packaged_task<void()> task([] {});
  const std::future<void> done = task.get_future();
  strand_.post(std::move(task));
  done.wait();
}

void RoutingStrand::report_load(routing::WorkerId worker,
                                std::vector<routing::ReportedLoad> ranks) {
  change([this, worker, ranks = std::move(ranks)] { router_.report_load(worker, ranks); });
}

std::shared_ptr<const Roster> RoutingStrand::roster() const {
  const std::scoped_lock lock(roster_mutex_);
  return roster_;
}

void RoutingStrand::set_up(std::shared_ptr<const Worker> worker, bool cache_is_followed) {
  change([this, worker = std::move(worker), cache_is_followed] {
    statuses_[worker->id] = {worker->config, worker, State::up, "", cache_is_followed};
    router_.set_up(worker->id, spec_of(*worker, cache_is_followed));
    log_mismatches(*worker);
    publish_roster();
  });
}

void RoutingStrand::update(std::shared_ptr<const Worker> worker) {
  change([this, worker = std::move(worker)] {
    statuses_[worker->id].config = worker->config;
    statuses_[worker->id].worker = worker;
    publish_roster();
  });
}

void RoutingStrand::set_down(routing::WorkerId worker, std::string reason) {
  change([this, worker, reason = std::move(reason)] {
    statuses_[worker].state = State::down;
    statuses_[worker].down_because = reason;
    router_.set_down(worker);
    publish_roster();
  });
}

net::Task<std::shared_ptr<routing::CacheFollower>> RoutingStrand::follower(
    routing::WorkerId worker, std::size_t rank, const std::atomic<bool>& is_stopped) {
  return strand_.run([this, worker, rank, &is_stopped] {
    const WaitForMemory wait;
    return is_stopped ? nullptr : router_.follower(worker, rank);
  });
}

net::Task<> RoutingStrand::apply(routing::WorkerId worker, std::size_t rank,
                                 const GatheredEvents& gathered, routing::CacheFollower& follower,
                                 const std::atomic<bool>& is_stopped) {
  // A feed makes up a CacheCleared when its link drops.
  const auto is_news = [](const routing::KvEvent& event) {
    return !std::holds_alternative<routing::CacheCleared>(event);
  };
  const auto take_in = [&] {
    --event_backlog_;
    if (is_stopped) return false;
    WorkerStatus& status = statuses_[worker];
    if (gathered.odd_batches > 0 || std::ranges::any_of(gathered.events, is_news))
      status.ranks_with_events.insert(rank);
    if (gathered.has_gpu_stores) status.has_announced_blocks = true;
    if (gathered.odd_batches > 0) status.has_announced_odd_blocks = true;
    router_.apply(worker, rank, follower);
    for (std::size_t i = 0; i < gathered.odd_batches; ++i)
      router_.note_other_block_size(worker, rank);
    return true;
  };
  ++event_backlog_;
  // A feed's loop carries no reply, and has just taken longer than this to read the batch.
  co_await net::run_elsewhere([this](net::Job job) { change_here_if_free(std::move(job)); },
                              take_in);
}

routing::RequestId RoutingStrand::submit(routing::Request request, Wait& wait) {
  const routing::RequestId id = ++last_id_;
  change_for_request([this, id, &wait, request = std::move(request)]() mutable {
    waits_.emplace(id, &wait);
    try {
      router_.submit(id, std::move(request), Clock::now());
    } catch (const std::exception& exception) {
      router_.cancel(id);
      answer(id, std::unexpected(error_of(exception)));
    }
  });
  return id;
}

void RoutingStrand::cancel(routing::RequestId id) {
  change_for_request([this, id] {
    router_.cancel(id);
    answer(id, std::unexpected(client_has_left()));
  });
}

void RoutingStrand::change(net::Job job) {
  strand_.post([this, job = std::move(job)]() mutable { make_change(std::move(job)); });
}

void RoutingStrand::change_for_request(net::Job job) {
  // A change may send off every request that waits, and weigh every rank for each.
  if ((waiting_ + 1) * ranks_ > kMostWorkOnALoop) return change(std::move(job));
  change_here_if_free(std::move(job));
}

void RoutingStrand::change_here_if_free(net::Job job) {
  strand_.post_or_run([this, job = std::move(job)]() mutable { make_change(std::move(job)); });
}

void RoutingStrand::make_change(net::Job job) {
  // The index and the books cannot undo half a change.
  const WaitForMemory wait;
  std::optional<CpuTimer> timer;
  if (sampler_() % kChangesPerSample == 0) timer.emplace();
  log::on_exception("routing", std::exchange(job, nullptr));
  advance();
  waiting_ = router_.waiting();
  if (timer) busy_time_ = busy_time_.load() + kChangesPerSample * std::max(timer->elapsed(), {});
}

void RoutingStrand::advance() {
  for (auto& [id, decision] : router_.advance(Clock::now())) {
    answer(id, decision ? Result<Assignment>(to_assignment(std::move(*decision)))
                        : std::unexpected(decision.error()));
  }
  for (const routing::AlertChange& alert : router_.take_alert_changes()) log_alert(alert);
  if (const std::optional<TimePoint> due = router_.next_release()) set_alarm(*due);
}

// One of the waiting requests keeps the time. Its loop can then make the change and send the
// request off, where a timer of the strand's would have to wake two threads.
void RoutingStrand::set_alarm(TimePoint time) {
  const auto keeper = alarm_ ? waits_.find(alarm_->keeper) : waits_.end();
  if (waits_.empty() || (keeper != waits_.end() && alarm_->time == time)) return;
  const auto [id, wait] = keeper != waits_.end() ? *keeper : *waits_.begin();
  alarm_ = {time, id};
  // It lasts until its answer, which would be posted after this.
  wait->home_.post([wait, time] {
    wait->alarm_ = time;
    wait->changed_.notify();
  });
}

void RoutingStrand::ring_alarm(routing::RequestId keeper) {
  change_for_request([this, keeper] {
    if (alarm_ && alarm_->keeper == keeper) alarm_.reset();
  });
}

void RoutingStrand::answer(routing::RequestId id, Result<Assignment> assignment) {
  const auto entry = waits_.extract(id);
  if (!entry) return;
  Wait& wait = *entry.mapped();
  wait.home_.post([&wait, assignment = std::move(assignment)]() mutable {
    wait.answer_.emplace(std::move(assignment));
    wait.changed_.notify();
  });
}

void RoutingStrand::log_alert(const routing::AlertChange& change) const {
  std::string place = statuses_[change.placement.worker].config.url();
  if (change.placement.rank) place += fmt::format(" rank {}", *change.placement.rank);
  const std::string_view name = routing::kAlertNames.at(std::to_underlying(change.alert));
  if (change.raised) {
    log::warning("{}: {}: {}", place, name, meaning_of(change.alert));
  } else {
    log::info("{}: {} is over", place, name);
  }
}

net::Task<Result<routing::Route>> RoutingStrand::explain(routing::Request request) {
  return strand_.run(
      [this, request = std::move(request)] { return router_.explain(request, Clock::now()); });
}

// However often the status is asked for, this takes little of the routing thread's time.
void RoutingStrand::refresh_cache_losses() {
  const TimePoint now = Clock::now();
  if (now < cache_losses_due_) return;
  const std::vector<std::size_t> losses = router_.cache_losses(now);
  for (routing::WorkerId id = 0; id < std::min(losses.size(), statuses_.size()); ++id)
    statuses_[id].cache_loss_tokens = losses[id];
  // A small index costs nothing to go through, so its figures stay fresh.
  cache_losses_due_ =
      now + std::min<Duration>(1000 * (Clock::now() - now), std::chrono::seconds(30));
}

net::Task<std::vector<WorkerStatus>> RoutingStrand::status() {
  return strand_.run([this] {
    refresh_cache_losses();
    std::vector<WorkerStatus> statuses = statuses_;
    for (routing::WorkerId id = 0; id < statuses.size(); ++id)
      statuses[id].ranks = router_.status(id);
    std::erase_if(statuses, [](const WorkerStatus& status) {
      return status.standing == Standing::removed && !status.has_requests();
    });
    return statuses;
  });
}

Assignment RoutingStrand::to_assignment(routing::Decision decision) {
  const auto target = [this](const routing::Placement& placement) {
    return Target{statuses_[placement.worker].worker, placement.rank};
  };
  const routing::Route& route = decision.route;
  std::vector targets{target(route.prefill)};
  if (route.decode) targets.push_back(target(*route.decode));
  if (route.fetch) {
    const Target lender = target(route.fetch->source);
    engines::FetchEndpoint endpoint =
        lender.worker->facts.fetch_endpoints.at(lender.rank.value_or(0));
    if (endpoint.host.empty()) endpoint.host = lender.worker->config.address.host;
    targets[0].source = {std::move(endpoint), route.fetch->prefix_tokens};
  }
  return {.targets = std::move(targets),
          .route = std::move(decision.route),
          .roster = roster_,
          .prefill_load = Lease(*this, std::move(decision.prefill_booking)),
          .decode_load = Lease(*this, std::move(decision.decode_booking))};
}

// Once for each two layouts, however many workers have them and however often those restart.
void RoutingStrand::log_mismatches(const Worker& newcomer) {
  for (const WorkerStatus& status : statuses_) {
    if (!status.worker) continue;
    const bool prefills = newcomer.config.role == Role::prefill;
    const Worker& prefill = prefills ? newcomer : *status.worker;
    const Worker& decode = prefills ? *status.worker : newcomer;
    if (prefill.config.role != Role::prefill || decode.config.role != Role::decode) continue;
    const auto property = routing::mismatch(prefill.facts.layout, decode.facts.layout);
    // Every rollout has two revisions.
    const bool is_rollout =
        !prefill.config.pod.revision.empty() && !decode.config.pod.revision.empty();
    if (!property || (property == "revision" && is_rollout)) continue;
    const std::string first = prefill.facts.layout.describe();
    const std::string second = decode.facts.layout.describe();
    if (!logged_mismatches_.insert(first + second).second) continue;
    log::warning(
        "prefill workers like {} ({}) are never paired with decode workers like {} ({}): they "
        "differ in {}",
        prefill.config.url(), first, decode.config.url(), second, *property);
  }
}

void RoutingStrand::publish_roster() {
  std::vector<std::shared_ptr<const Worker>> workers = presumed_;
  for (const WorkerStatus& status : statuses_) {
    if (status.worker) workers[status.worker->id] = status.worker;
  }
  std::size_t ranks = 0;
  for (const routing::WorkerSpec& spec : router_.specs()) ranks += spec.ranks;
  ranks_ = ranks;
  auto roster = std::make_shared<Roster>(std::move(workers), router_.specs());
  {
    const std::scoped_lock lock(roster_mutex_);
    roster_ = std::move(roster);
  }
  tell_if_all_contacted();
}

void RoutingStrand::tell_if_all_contacted() {
  if (std::ranges::count(statuses_, State::not_contacted, &WorkerStatus::state) > 0) return;
  for (std::promise<void>& waiter : std::exchange(contact_waiters_, {})) waiter.set_value();
}

}  // namespace baton::fleet
