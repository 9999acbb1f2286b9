#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "baton/fleet/worker.h"
#include "baton/net/event_loop.h"
#include "baton/net/thread_pool.h"

namespace baton::fleet {

class RoutingStrand;
class WorkerMonitor;

struct FleetConfig {
  routing::Policy policy = routing::Policy::predictive;
  std::vector<WorkerConfig> workers;
};

// Booked load that may be released from any thread: it is sent home to the router's strand.
class Lease {
 public:
  Lease(net::ThreadPool& strand, routing::Booking booking)
      : strand_(&strand), booking_(std::move(booking)) {}
  Lease(Lease&& other) noexcept
      : strand_(std::exchange(other.strand_, nullptr)), booking_(std::move(other.booking_)) {}
  ~Lease() { release(); }

  void release();

 private:
  net::ThreadPool* strand_;
  routing::Booking booking_;
};

struct Target {
  std::shared_ptr<const Worker> worker;
  std::optional<std::size_t> rank;
};

// A routing::Decision that has left the strand.
struct Assignment {
  Target prefill;
  std::optional<Target> decode;
  std::size_t predicted_hit = 0;
  std::size_t output_room = 0;
  Lease prefill_load;
  Lease decode_load;
};

// One model's workers. It finds out what they are, watches their health, follows their caches, and
// routes requests among them. Every method may be called from any thread.
class Fleet {
 public:
  // `model_context_tokens` holds for workers that name no context length of their own.
  Fleet(const FleetConfig& config, std::optional<std::size_t> model_context_tokens);
  ~Fleet();

  net::Task<Result<Assignment>> route(std::shared_ptr<const routing::PromptBlocks> prompt,
                                      std::optional<std::size_t> output_tokens);
  net::Task<std::vector<WorkerStatus>> status();

  bool ready() const;
  std::vector<std::size_t> block_sizes() const;

  // Has a worker checked now, because a request to it failed.
  void suspect(routing::WorkerId worker);

 private:
  std::unique_ptr<RoutingStrand> routing_;
  net::EventLoop loop_{"fleet"};
  std::vector<std::unique_ptr<WorkerMonitor>> monitors_;
};

}  // namespace baton::fleet
