#pragma once

#include "baton/dispatch/order.h"
#include "baton/dispatch/recovery.h"

// Where a dispatch sends what it gets.
namespace baton::dispatch {

// Takes one choice's output, over all its attempts.
class Sink {
 public:
  // A sink can be done before the workers are, as at a stop string.
  enum class Flow { wants_more, done };

  virtual ~Sink() = default;

  virtual Result<Flow> take(Progress& progress) = 0;
  // Passes on what was taken. No more is read from the workers than fits meanwhile.
  virtual net::Task<Result<>> flush() { co_return {}; }
  // The same if that takes no waiting. If it gives false, `flush` is still to be awaited.
  virtual bool try_to_flush() { return true; }
  // Is told of a reply that is not streamed as it arrives, and may end it.
  virtual Result<> expect_bytes(std::size_t /*count*/) { return {}; }

  // Whether all that it has taken can still be dropped.
  virtual bool can_restart() const = 0;
  virtual void restart() = 0;
};

// Is told what happens to a choice.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void on_route(const Order& order, const fleet::Assignment& assignment, bool is_retry) = 0;
  virtual void on_progress(const Order& order, const Progress& progress) = 0;
  virtual void on_verdict(Verdict /*verdict*/) {}

  // The rest is told only if `Order::legs_are_spans`. The choice waits for a slot or a rank:
  virtual void on_wait(const Order& /*order*/) {}
  virtual void on_leg_start(const Order& /*order*/, std::uint64_t /*span*/,
                            const PlannedLeg& /*leg*/) {}
  // It may be told again, and then the first time counts. A leg that still runs when its attempt
  // ends is told to end with no error.
  virtual void on_leg_end(std::uint64_t /*span*/, const Error* /*error*/) {}
};

}  // namespace baton::dispatch
