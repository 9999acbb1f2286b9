#include "rank.h"

namespace baton::worker {
namespace {

using namespace std::chrono_literals;

// Simulated steps follow each other with no gap, as long as we are no further behind than this.
constexpr auto kCatchUp = 5ms;

}  // namespace

Rank::Rank(const Settings& settings, std::unique_ptr<Engine> engine, TransferEnds& transfers,
           const std::optional<Lender::Endpoint>& lending, Report report)
    : report_(std::move(report)),
      engine_(std::move(engine)),
      scheduler_(settings, *engine_, transfers, [this] { wake(); }) {
  if (lending) lending_port_ = scheduler_.start_lending(*lending);
  stats_ = scheduler_.stats();
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

RankStats Rank::stats() const {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

void Rank::enqueue(Command command) {
  {
    const std::scoped_lock lock(mutex_);
    commands_.push_back(std::move(command));
  }
  wake();
}

void Rank::wake() {
  const std::scoped_lock lock(mutex_);
  woken_ = peers_may_wait_ = true;
  changed_.notify_one();
}

void Rank::run(const std::stop_token& stop) {
  TimePoint step_end;
  while (!stop.stop_requested()) {
    obey_commands();
    scheduler_.poll();
    report();

    const TimePoint now = Clock::now();
    const std::optional<Duration> step = scheduler_.compute();
    if (!step) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, stop, [this] { return woken_; });
      step_end = {};
      continue;
    }
    step_end = (now - step_end < kCatchUp ? step_end : now) + *step;
    if (step_end > now) wait_for_step_end(stop, step_end);
    scheduler_.commit();
    report();
  }
}

// Peers are served during a simulated step. A real engine has them wait until its step ends.
void Rank::wait_for_step_end(const std::stop_token& stop, TimePoint step_end) {
  while (Clock::now() < step_end) {
    {
      std::unique_lock lock(mutex_);
      if (!changed_.wait_until(lock, stop, step_end,
                               [this] { return std::exchange(peers_may_wait_, false); }))
        return;
    }
    scheduler_.serve_peers();
  }
}

void Rank::obey_commands() {
  std::unique_lock lock(mutex_);
  woken_ = false;
  std::vector<Command> commands = std::exchange(commands_, {});
  lock.unlock();
  for (Command& command : commands) {
    if (auto* request = std::get_if<Request>(&command)) {
      scheduler_.submit(std::move(*request));
    } else {
      scheduler_.abort(std::get<RequestKey>(command));
    }
  }
}

// The figures go first, so that whoever has seen a reply end also sees its pages back.
void Rank::report() {
  {
    const RankStats current = scheduler_.stats();
    const std::scoped_lock lock(mutex_);
    stats_ = current;
  }
  std::vector<Update> updates = scheduler_.take_updates();
  std::vector<CacheEvent> events = scheduler_.take_events();
  if (!updates.empty() || !events.empty()) report_(std::move(updates), std::move(events));
}

}  // namespace baton::worker
