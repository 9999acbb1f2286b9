#pragma once

#include "baton/base/working_set.h"
#include "baton/dispatch/backend.h"
#include "baton/dispatch/sink.h"

#include "handoff.h"
#include "leg_call.h"

namespace baton::dispatch {

// Runs the legs of one attempt: it tells a Handoff what they do, and carries out its actions. The
// legs' tasks share it, so they can outlive the client's request, and each keeps its load booked
// until its worker has let go.
class Legs : public std::enable_shared_from_this<Legs> {
 public:
  // Takes output or an ending, and says whether it can take more at once.
  using Relay = std::function<bool(Progress)>;

  Legs(Backend& backend, net::TaskGroup::Hold owner, Order order, Plan plan,
       fleet::Assignment assignment, Sink& sink, std::span<Observer* const> observers);

  void start() { tell(&Handoff::on_start, Clock::now()); }
  // Gives all progress to `relay`, until that says no. Most tokens reach it straight from the task
  // that has read them, while the caller sleeps.
  net::Task<> relay_progress(const Relay& relay);
  // The sink and the observers are not used after this, and the legs that still run are ended in
  // the background.
  void cancel();

 private:
  template <class Event, class... Facts>
  void tell(Event event, Facts&&... facts) {
    // Half an event would leave a leg running or a cache held.
    const WaitForMemory wait;
    for (Action& each : std::invoke(event, handoff_, std::forward<Facts>(facts)...))
      std::visit([this](auto& action) { this->act(action); }, each);
    // Otherwise `relay_on_read`, which follows every frame, passes it on or wakes the caller.
    if (!may_relay_on_read()) changed_.notify();
  }

  bool may_relay_on_read() const { return relay_ != nullptr && handoff_.is_running(); }
  void relay_on_read();

  void act(action::StartLeg& start);
  void act(const action::StopLeg& stop);
  void act(const action::PauseOutput& pause);
  void act(const action::EndCacheWait& end);
  void act(action::ReleaseLoad& release);
  void act(const action::ProbeWorker& probe) { shared_->fleet.suspect(probe.worker); }
  void act(const action::ReportMissingCache& missing);

  static net::Task<> run_leg(std::shared_ptr<Legs> self, std::size_t leg);
  static net::Task<> stop_leg(std::shared_ptr<Legs> self, std::shared_ptr<LegCall> call);
  static net::Task<> time_leg(std::shared_ptr<Legs> self, std::size_t leg,
                              std::shared_ptr<LegCall> call);
  void on_ticket(std::size_t leg, const engines::Ticket& ticket);
  void set_paused(bool paused);
  std::optional<TraceContext> start_span(std::size_t leg);
  void end_span(std::uint64_t span, const Error* error = nullptr) const;

  struct Running {
    std::shared_ptr<LegCall> call;  // a second start replaces it, while its stop may still run
    std::uint64_t span = 0;
    // Keeps a worker that holds an unfetched cache from counting as drained.
    std::unique_ptr<fleet::Vitals::Watch> kept_cache;
  };

  net::TaskGroup::Hold owner_;
  std::shared_ptr<SharedFleet> shared_;  // the assignment's leases refer to it
  net::SizedPools& pools_;
  Timeouts timeouts_;
  Order order_;
  Plan plan_;
  fleet::Assignment assignment_;
  engines::AttemptFacts facts_;
  Sink* sink_;
  std::span<Observer* const> observers_;  // none unless legs are spans
  Handoff handoff_;
  std::vector<Running> running_{plan_.size()};
  net::Wakeup changed_;
  bool has_given_output_ = false;
  // Set while `relay_progress` sleeps and lets a leg's task call it. It is unset to leave the next
  // progress to that function.
  const Relay* relay_ = nullptr;
  bool was_declined_ = false;  // it has said no, or has thrown
  std::exception_ptr thrown_;  // in a leg's task
  WorkingSet working_set_;
};

}  // namespace baton::dispatch
