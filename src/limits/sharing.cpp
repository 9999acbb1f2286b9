#include "baton/limits/sharing.h"

#include <thread>

#include "baton/base/ids.h"
#include "baton/base/log.h"
#include "baton/net/blocking.h"

#include "group_view.h"

namespace baton::limits {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPatience = 1s;
constexpr Duration kUsualPause = 50ms;
constexpr Duration kPauseWhileChanging = 15ms;
constexpr Duration kPauseAfterFailure = 1s;

struct Plan {
  SharingSettings settings;
  std::vector<LimitedTenant> tenants;
};

// One router's dealings with the server.
class Member {
 public:
  explicit Member(std::size_t assumed_routers) : view_(id_, assumed_routers) {}

  // Returns how long to wait before the next.
  Duration exchange(const std::shared_ptr<const Plan>& plan) {
    try {
      // A reload may have changed the server or its password.
      if (plan != plan_) reconnect(plan);
      const bool is_changing = exchange_or_throw();
      if (!std::exchange(failure_, "").empty()) log::info("limits are shared again");
      return is_changing ? kPauseWhileChanging : kUsualPause;
    } catch (const std::exception& cause) {
      connection_.reset();
      view_.lose_server(plan->tenants);
      log_failure(*plan, cause.what());
      return kPauseAfterFailure;
    }
  }

  void leave() {
    if (!connection_) return;
    // If this fails, the server forgets us a little later.
    std::ignore = catching([&] {
      exchange_or_throw();  // for the tokens of the last requests
      connection_->call(leave_command(plan_->settings.group, id_));
    });
  }

  SharingStatus status() const { return view_.status(); }

 private:
  void reconnect(std::shared_ptr<const Plan> plan) {
    connection_.reset();
    plan_ = std::move(plan);
  }

  bool exchange_or_throw() {
    if (!connection_) connection_.emplace(plan_->settings.server, kPatience);
    const auto sent = GroupView::report(plan_->tenants, Clock::now());
    const std::string text = connection_->call(exchange_command(plan_->settings.group, id_, sent));
    return view_.learn(plan_->tenants, sent, Answer::parse(text), Clock::now());
  }

  void log_failure(const Plan& plan, std::string_view cause) {
    const WaitForMemory wait;
    if (std::exchange(failure_, cause) == cause) return;
    log::warning("cannot share limits through {}, so this router keeps to 1/{} of each: {}",
                 plan.settings.server.address.to_string(), status().routers, cause);
  }

  std::string id_ = random_id();
  GroupView view_;
  std::shared_ptr<const Plan> plan_;
  std::optional<net::RedisConnection> connection_;
  std::string failure_;
};

}  // namespace

struct Sharing::State {
  void run(const std::stop_token& stop, Member& member) {
    pthread_setname_np(pthread_self(), "limits");
    for (Duration pause{}; net::sleep_unless_stopped(stop, pause);) {
      std::unique_lock lock(mutex);
      const std::shared_ptr<const Plan> current = plan;
      lock.unlock();
      pause = member.exchange(current);
      lock.lock();
      status = member.status();
    }
    log::on_exception("leaving the routers' group", [&] { member.leave(); });
  }

  mutable std::mutex mutex;
  std::shared_ptr<const Plan> plan;
  std::optional<SharingStatus> status;
  std::jthread thread;
};

Sharing::Sharing() : state_(std::make_unique<State>()) {}

Sharing::~Sharing() = default;

void Sharing::configure(const std::optional<SharingSettings>& settings,
                        std::vector<LimitedTenant> tenants) {
  State& state = *state_;
  if (!settings) state.thread = {};
  const std::scoped_lock lock(state.mutex);
  if (!settings) state.status.reset();
  if (settings && !state.status) state.status = {.routers = settings->routers};
  for (const LimitedTenant& tenant : tenants) {
    // Those that are in step stay so. A new one has its share until the next exchange.
    if (!state.status || !state.status->is_connected || !tenant.use->is_shared())
      tenant.use->keep_to_own_share(state.status ? state.status->routers : 1, 0);
  }
  if (!settings) return;

  std::erase_if(tenants, [](const LimitedTenant& tenant) { return tenant.limits == Limits(); });
  state.plan = std::make_shared<Plan>(*settings, std::move(tenants));
  if (state.thread.joinable()) return;
  state.thread = std::jthread([&state, member = std::make_unique<Member>(settings->routers)](
                                  const std::stop_token& stop) { state.run(stop, *member); });
}

std::optional<SharingStatus> Sharing::status() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->status;
}

Result<> try_sharing(const SharingSettings& settings) {
  return catching([&] {
    net::RedisConnection connection(settings.server, kPatience);
    const std::string group = settings.group + ":check";
    Answer::parse(connection.call(exchange_command(group, "check", {})));
    connection.call(leave_command(group, "check"));
  });
}

}  // namespace baton::limits
