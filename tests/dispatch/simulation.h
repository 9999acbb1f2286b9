#pragma once

#include <list>
#include <random>

#include "baton/dispatch/recovery.h"

#include "../src/fleet/health.h"
#include "handoff.h"

namespace baton::dispatch {

// The daemon's own Router, Recovery, Handoff, Quarantine and Health, among simulated workers and
// clients, in virtual time. A seed sets the order in which those take their steps.
//
// It decides nothing about legs or retries: it only carries out what Handoff and Recovery say. The
// n-th token of every reply is n, so a lost or repeated one shows.
class Simulation {
 public:
  struct Body {
    std::uint64_t fingerprint = 0;
    std::size_t choices = 1;
    std::size_t tokens = 40;
    std::optional<std::size_t> kills_after;  // that many tokens of an attempt
    bool streams = true;
  };

  struct Worker {
    std::shared_ptr<const fleet::Worker> known;
    bool is_alive = true;
    bool has_wrong_secret = false;
    bool was_taken_out = false;
    fleet::Health health{std::chrono::seconds(30)};
    std::set<std::string> pinned_caches;  // by ticket
  };

  struct Request {
    Body body;
    std::size_t unfinished = body.choices;
    bool has_shown_output = false;
    bool has_failed = false;
    bool may_fail = false;  // a fault has struck it that no retry can mend
  };

  // It strikes the leg that takes that step. `cancelled` stands for the client's leaving, and
  // `unreachable` for the worker's death.
  struct Fault {
    std::size_t step = 0;
    ErrorKind kind = ErrorKind::cancelled;
  };

  Simulation(unsigned seed, const std::vector<Role>& roles, std::string_view engine = "sglang",
             routing::Settings settings = {.hold = false});

  void send(const Body& body);
  void kill(std::size_t worker);
  void restart(std::size_t worker);
  // In a round of 10 ms each client and each leg takes a step.
  void run(std::size_t rounds);
  void run_for_a_while() { run(random_() % 30); }
  // Until all is over, and then checks that no load is booked and no cache is pinned.
  void finish();

  std::size_t failed_innocents() const;
  std::size_t taken_out() const {
    return std::ranges::count(workers, true, &Worker::was_taken_out);
  }

  std::vector<Worker> workers;
  std::list<Request> requests;
  std::vector<Fault> faults;
  Quarantine quarantine;
  TimePoint now = TimePoint() + std::chrono::hours(24);
  std::size_t leg_steps = 0;
  std::size_t deaths = 0;
  std::size_t retries = 0;

 private:
  struct Choice;

  struct Leg {
    enum class State { unstarted, open, closing, closed } state = State::unstarted;
    std::optional<engines::Ticket> ticket;
    bool is_stopped = false;
    std::size_t tokens = 0;
  };

  struct Attempt {
    Choice* choice;  // null once that has left it
    Request& request;
    std::shared_ptr<const Work> work;
    Plan plan;
    Handoff handoff;
    std::optional<routing::Booking> prefill_load;
    std::optional<routing::Booking> decode_load;
    std::vector<Leg> legs{plan.size()};
    bool has_bad_cache = false;
    bool has_delivered = false;
  };

  struct Choice {
    Request& request;
    std::unique_ptr<Recovery> recovery;
    std::optional<routing::RequestId> routing;
    Attempt* attempt = nullptr;
    std::vector<TokenId> received;
    bool has_bad_tokens = false;
    bool has_ended = false;
  };

  void step(Choice& choice);
  void begin_attempt(Choice& choice, Result<routing::Decision> decision);
  void take_progress(Choice& choice);
  void leave_attempt(Choice& choice);
  void recover(Choice& choice, Error error);
  void end(Choice& choice, bool has_succeeded);

  void step(Attempt& attempt, std::size_t leg);
  void step_prefill(Attempt& attempt, std::size_t leg);
  static bool runs_ahead(const Attempt& attempt, std::size_t leg) {
    return !attempt.plan[leg].contact.empty() && !attempt.legs[leg].ticket;
  }
  void step_decode(Attempt& attempt, std::size_t leg);
  void strike(Attempt& attempt, std::size_t leg, ErrorKind kind);
  void fail_leg(Attempt& attempt, std::size_t leg, ErrorKind kind);
  void perform(Attempt& attempt, const Actions& actions);
  Worker& worker_of(const Attempt& attempt, std::size_t leg) {
    return workers[attempt.plan[leg].target.worker->id];
  }
  void probe();

  std::mt19937 random_;
  routing::Router router_;
  Retries retry_settings_;
  TokenBucket retry_budget_{1e6, 0};
  std::uint64_t last_id_ = 0;
  std::list<Choice> choices_;
  std::list<Attempt> attempts_;
};

}  // namespace baton::dispatch
