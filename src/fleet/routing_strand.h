#pragma once

#include <mutex>

#include "baton/fleet/fleet.h"

namespace baton::fleet {

// The one owner of a model's index and load. Other threads reach the router only through here.
class RoutingStrand {
 public:
  RoutingStrand(const FleetConfig& config, std::optional<std::size_t> model_context_tokens);

  // What other threads need at once, without a visit to the strand.
  struct Summary {
    bool ready = false;
    std::vector<std::size_t> block_sizes;
  };
  Summary summary() const;

  void set_up(std::shared_ptr<const Worker> worker, bool cache_is_followed);
  void set_down(routing::WorkerId worker, std::string reason);
  void apply(routing::WorkerId worker, std::size_t rank, std::vector<routing::KvEvent> events);

  net::Task<Result<Assignment>> route(std::shared_ptr<const routing::PromptBlocks> prompt,
                                      std::optional<std::size_t> output_tokens);
  net::Task<std::vector<WorkerStatus>> status();

 private:
  Assignment to_assignment(routing::Decision decision);
  void publish_summary();

  std::optional<std::size_t> model_context_tokens_;
  routing::Router router_;
  std::vector<std::shared_ptr<const Worker>> workers_;
  std::vector<WorkerStatus> statuses_;

  mutable std::mutex summary_mutex_;
  Summary summary_;

  net::ThreadPool strand_{"route", 1};  // last, so that its jobs end before the rest goes
};

}  // namespace baton::fleet
