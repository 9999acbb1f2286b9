#pragma once

#include "baton/dispatch/backend.h"
#include "baton/dispatch/sink.h"

namespace baton::dispatch {

class Legs;

// Gets one choice served by the fleet, in as many attempts as that takes. It waits and calls, and
// leaves the decisions to Recovery and Handoff. It is used on one event loop.
class Dispatch {
 public:
  Dispatch(Backend& backend, Order order, Sink& sink, std::span<Observer* const> observers);

  net::Task<Result<>> run();
  void cancel();

 private:
  struct Routed {
    fleet::Assignment assignment;
    Plan plan;
  };

  struct Ending {
    std::optional<Progress> last;
    std::optional<Error> refusal;  // the sink's
  };

  const Order& order() const { return recovery_.order(); }
  bool pass_on(Progress& progress, Ending& ending);
  void tell_of_wait() const;
  net::Task<bool> take_slots();
  net::Task<Result<>> attempt(TimePoint deadline, bool is_retry);
  net::Task<Result<Routed>> route(TimePoint deadline);
  // Readies the next attempt, if there is to be one.
  net::Task<bool> recover(Error error);

  Backend& backend_;
  fleet::Fleet& fleet_ = backend_.shared->fleet;
  Recovery recovery_;
  Sink& sink_;
  std::span<Observer* const> observers_;
  const TenantShare tenant_ = order().work->routing.tenant;
  bool is_cancelled_ = false;

  // What it may be waiting on. All but a request's first choice claim their slots as bulk.
  net::Gate::Pass decode_slot_{backend_.shared->decode_slots, tenant_, order().index > 0};
  net::Gate::Pass slot_{backend_.resources.slots, tenant_, order().index > 0};
  net::Wakeup pause_;
  fleet::Wait wait_{fleet_};
  std::shared_ptr<Legs> legs_;
};

}  // namespace baton::dispatch
