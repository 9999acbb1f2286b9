// A request's side of the routing strand: its wait for a route, and the load that is booked for it.

#include "baton/base/low_memory.h"
#include "baton/fleet/fleet.h"

#include "routing_strand.h"

namespace baton::fleet {

void Lease::complete_prefill(std::optional<std::size_t> reported_hit) {
  if (strand_ == nullptr) return;
  const WaitForMemory wait;
  std::exchange(strand_, nullptr)
      ->change_for_request([booking = std::move(booking_), now = Clock::now(),
                            reported_hit]() mutable { booking.complete(now, reported_hit); });
}

void Lease::release(std::optional<std::size_t> reported_hit,
                    std::optional<std::vector<TokenId>> output) {
  if (strand_ == nullptr) return;
  const WaitForMemory wait;
  // Destroying the job, on the strand, ends the booking.
  std::exchange(strand_, nullptr)
      ->change_for_request(
          [booking = std::move(booking_), reported_hit, output = std::move(output)]() mutable {
            if (reported_hit) booking.report_hit(Clock::now(), *reported_hit);
            if (output) booking.report_reply(Clock::now(), *output);
          });
}

Wait::Wait(Fleet& fleet) : strand_(*fleet.routing_) {}

net::Task<Result<Assignment>> Wait::route(routing::Request request, TimePoint deadline) {
  answer_.reset();
  alarm_ = TimePoint::max();
  id_ = strand_.submit(std::move(request), *this);
  bool in_time = true;
  while (!answer_) {
    co_await changed_.wait_until(std::min(alarm_, deadline));
    if (answer_) break;
    if (Clock::now() >= deadline) {
      in_time = false;
      deadline = TimePoint::max();
      cancel();
    } else if (Clock::now() >= alarm_) {
      alarm_ = TimePoint::max();
      const WaitForMemory wait;
      strand_.ring_alarm(*id_);
    }
  }
  id_.reset();
  if (!in_time && !*answer_)
    co_return fail(ErrorKind::unavailable, "no worker had room for the request in time");
  co_return std::move(*answer_);
}

void Wait::cancel() {
  const WaitForMemory wait;
  if (id_) strand_.cancel(*id_);
}

}  // namespace baton::fleet
