#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "scheduler.h"

namespace baton::worker {

// One data-parallel rank: an engine and its scheduler, on a thread of their own.
class Rank {
 public:
  // Called on the rank's thread, at most twice a step.
  using Report = std::function<void(std::vector<Update>, std::vector<CacheEvent>)>;

  Rank(const Settings& settings, std::unique_ptr<Engine> engine, TransferEnds& transfers,
       const std::optional<Lender::Endpoint>& lending, Report report);

  std::optional<std::uint16_t> lending_port() const { return lending_port_; }
  void submit(Request request) { enqueue(std::move(request)); }
  void abort(RequestKey key) { enqueue(key); }
  RankStats stats() const;

 private:
  using Command = std::variant<Request, RequestKey>;  // to submit, or to abort

  void enqueue(Command command);
  void wake();
  void run(const std::stop_token& stop);
  void wait_for_step_end(const std::stop_token& stop, TimePoint step_end);
  void obey_commands();
  void report();

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<Command> commands_;
  bool woken_ = false;
  bool peers_may_wait_ = false;
  RankStats stats_;

  std::optional<std::uint16_t> lending_port_;
  Report report_;
  std::unique_ptr<Engine> engine_;
  Scheduler scheduler_;
  std::jthread thread_;
};

}  // namespace baton::worker
