#include "worker_source.h"

namespace baton::fleet {
namespace {

class OneWorker final : public WorkerSource {
  Listing list(const WorkerConfig& entry) override { return {std::vector{entry}}; }
};

// A worker at each address of the entry's host.
class DnsName final : public WorkerSource {
 public:
  explicit DnsName(Resolve resolve) : resolve_(std::move(resolve)) {}

  Listing list(const WorkerConfig& entry) override {
    Listing listing{.problem = look_up(entry.address.host)};
    if (!hosts_) return listing;
    listing.workers.emplace();
    for (const std::string& host : *hosts_) {
      WorkerConfig& worker = listing.workers->emplace_back(entry);
      worker.address.host = host;
      if (worker.kv_events) worker.kv_events->host = host;
      if (worker.kv_replay) worker.kv_replay->host = host;
    }
    return listing;
  }

 private:
  // Returns the problem, if there is one.
  std::string look_up(const std::string& name) {
    auto hosts = resolve_(name);
    if (!hosts) return hosts.error().message;
    empty_answers_ = hosts->empty() ? std::min(empty_answers_ + 1, kEmptyAnswersToLeave) : 0;
    if (empty_answers_ == 0 || (hosts_ && empty_answers_ == kEmptyAnswersToLeave))
      hosts_ = std::move(*hosts);
    return empty_answers_ > 0 ? "it has no address" : "";
  }

  Resolve resolve_;
  std::optional<std::vector<std::string>> hosts_;
  int empty_answers_ = 0;
};

}  // namespace

std::unique_ptr<WorkerSource> WorkerSource::make(Origin origin, Resolve resolve) {
  if (origin == Origin::dns) return std::make_unique<DnsName>(std::move(resolve));
  return std::make_unique<OneWorker>();
}

}  // namespace baton::fleet
