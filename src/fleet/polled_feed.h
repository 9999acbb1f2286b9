#pragma once

#include "baton/fleet/worker.h"

#include "event_feed.h"

namespace baton::fleet {

// The events of all ranks of a worker that publishes none. Reading takes them away, so nothing else
// may poll that worker.
class PolledFeed final : public EventFeed {
 public:
  PolledFeed(std::shared_ptr<const WorkerConfig> worker, Setup setup);

  net::Task<> run() override;

 private:
  void interrupt() override;
  net::Task<Result<>> poll();

  std::shared_ptr<const WorkerConfig> worker_;
  std::unique_ptr<engines::PolledEvents> decoder_;
  std::optional<net::HttpCall> call_;
};

}  // namespace baton::fleet
