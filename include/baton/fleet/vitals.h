#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "baton/net/ack_delay.h"
#include "baton/net/event_loop.h"

namespace baton::fleet {

// What requests see of one worker, which says more than its probes do. Safe to use from many
// threads.
class Vitals : public std::enable_shared_from_this<Vitals> {
 public:
  // Calls back on its own loop if the worker is given up for lost. It may do so just after the
  // watch is gone.
  class Watch {
   public:
    Watch(Vitals& vitals, std::function<void()> on_lost);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

   private:
    friend class Vitals;

    Vitals& vitals_;
    net::EventLoop& home_ = net::EventLoop::current();
    std::function<void()> on_lost_;
    std::list<Watch*>::iterator place_;
  };

  // Counts among a rank's legs that run ahead, for as long as it lives.
  class PlaceAhead {
   public:
    explicit PlaceAhead(std::shared_ptr<std::atomic<int>> taken) : taken_(std::move(taken)) {
      ++*taken_;
    }
    PlaceAhead(const PlaceAhead&) = delete;
    PlaceAhead& operator=(const PlaceAhead&) = delete;
    ~PlaceAhead() { --*taken_; }

   private:
    std::shared_ptr<std::atomic<int>> taken_;
  };

  void note_output(TimePoint now) {
    last_output_.store(now, std::memory_order_relaxed);
    if (failures() > 0) failures_ = 0;
  }
  // It has failed a request, which last heard from it at `since`. If it has served others since
  // then, it is only busy.
  // One request counts once, however many choices it has.
  void note_failure(std::uint64_t request, TimePoint since);
  // A client has left after waiting since then. Once clients have waited out `patience` between
  // them, with no output, that is a failure too.
  void note_abandoned(std::uint64_t request, TimePoint since, TimePoint now, Duration patience);
  // A hand-off between it and `partner` has failed a request at `when`. Either may be at fault, so
  // this counts only once the partner has completed a hand-off since, and this worker has not.
  void note_failed_handoff(std::uint64_t request, const Vitals& partner, TimePoint when);
  void note_handoff(TimePoint now) { last_handoff_.store(now, std::memory_order_relaxed); }
  // Of how many requests that counts.
  int failed_handoffs() const;
  // The two have failed together, and nothing has shown yet which is at fault.
  bool shares_doubt_with(const Vitals& partner) const;

  void note_missing_ticket() { gives_tickets_ = false; }
  bool gives_tickets() const { return gives_tickets_; }
  // The `contact` in that rank's latest ticket.
  void note_contact(std::optional<std::size_t> rank, const std::string& contact);
  std::string contact(std::optional<std::size_t> rank) const;
  // Null if `most` are taken on that rank.
  std::shared_ptr<PlaceAhead> take_place_ahead(std::optional<std::size_t> rank, int most);

  // For when it joins. What it did before no longer counts.
  void forgive(TimePoint now);
  void give_up_on_requests();

  bool is_watched() const {
    const std::scoped_lock lock(mutex_);
    return !watches_.empty();
  }
  TimePoint last_output() const { return last_output_.load(std::memory_order_relaxed); }
  // Since its last output.
  int failures() const { return failures_.load(std::memory_order_relaxed); }

  net::AckTrials ack_trials;

 private:
  struct FailedHandoff {
    std::uint64_t request;
    std::weak_ptr<const Vitals> partner;
    TimePoint when;
  };

  bool is_cleared_of(const FailedHandoff& failure) const;

  std::atomic<TimePoint> last_output_;
  std::atomic<TimePoint> last_handoff_;
  std::atomic<TimePoint> joined_;
  std::atomic<int> failures_ = 0;
  std::atomic<bool> gives_tickets_ = true;
  mutable std::mutex mutex_;
  std::list<Watch*> watches_;
  std::set<std::uint64_t> failed_requests_;
  std::deque<FailedHandoff> failed_handoffs_;  // the latest few
  std::map<std::optional<std::size_t>, std::string> contacts_;
  std::map<std::optional<std::size_t>, std::shared_ptr<std::atomic<int>>> places_ahead_;
  Duration waited_{};
  TimePoint waited_until_;
};

}  // namespace baton::fleet
