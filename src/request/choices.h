#pragma once

#include <list>

#include "baton/dispatch/dispatch.h"
#include "baton/reply/sinks.h"
#include "baton/request/prepare.h"
#include "baton/telemetry/tracker.h"

namespace baton::request {

// A request's choices, which run side by side. The first failure ends them all.
//
// The first goes alone until it has given output. So a request that kills a worker kills only one,
// and the others find their prompt in the cache.
class Choices final : dispatch::Observer {
 public:
  Choices(const PreparedRequest& request, reply::Sender& sender, telemetry::Tracker& tracker);

  // It does not throw or return while any choice still runs, since those use this object. A stream
  // that is silent for `keep_alive` gets a comment.
  net::Task<Result<>> run(Duration keep_alive);
  void fail_all(Error error);

  // A prompt counts once, however many samples it has. A further prompt of a batch counts only if
  // it was sent.
  generation::Usage usage() const;
  const generation::Usage& usage_of(std::size_t choice) const { return sinks_[choice]->usage; }
  std::vector<chat::Finish> finishes() const;

 private:
  enum class Phase { first_alone, first_has_shown, all_started, ended };

  void on_route(const dispatch::Order& order, const fleet::Assignment& assignment,
                bool is_retry) override;
  void on_progress(const dispatch::Order& order, const dispatch::Progress& progress) override;
  void learn_of_images(const dispatch::Progress& progress);
  void let_others_start();
  void start_up_to(std::size_t count);
  net::Task<> run_one(dispatch::Dispatch& choice);

  const PreparedRequest& request_;
  reply::Sender& sender_;
  telemetry::Tracker& tracker_;
  std::array<dispatch::Observer*, 2> observers_;
  std::vector<std::unique_ptr<reply::ChoiceSink>> sinks_;
  std::list<dispatch::Dispatch> started_;
  std::optional<routing::WorkerSet> first_workers_;
  std::vector<bool> was_routed_;  // by choice
  net::TaskGroup tasks_;
  net::Wakeup changed_;
  Phase phase_ = Phase::first_alone;
  bool has_learned_ = false;
  Result<> outcome_;
};

}  // namespace baton::request
