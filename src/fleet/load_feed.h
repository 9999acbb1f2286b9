#pragma once

#include "routing_strand.h"

namespace baton::fleet {

// Tells the router what load a worker reports, which shows what other routers have sent it.
class LoadFeed {
 public:
  LoadFeed(routing::WorkerId id, std::shared_ptr<const WorkerConfig> worker,
           engines::WorkerFacts facts, RoutingStrand& routing)
      : id_(id), worker_(std::move(worker)), facts_(std::move(facts)), routing_(routing) {}

  net::Task<> run();
  // Nothing is reported after this.
  void stop();

 private:
  net::Task<> poll();

  routing::WorkerId id_;
  std::shared_ptr<const WorkerConfig> worker_;
  engines::WorkerFacts facts_;
  RoutingStrand& routing_;
  std::optional<net::HttpCall> call_;
  net::Wakeup wakeup_;
  bool stopped_ = false;
};

}  // namespace baton::fleet
