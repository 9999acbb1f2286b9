#include "worker_source.h"

#include "baton/base/log.h"

#include "kubernetes/pod_source.h"

namespace baton::fleet {
namespace {

// A worker at each address of a name.
class DnsName final : public WorkerSource {
 public:
  DnsName(std::string name, Resolve resolve)
      : name_(std::move(name)), resolve_(std::move(resolve)) {}

  void update() override {
    const auto hosts = resolve_(name_);
    const std::scoped_lock lock(mutex_);
    std::string problem = hosts ? "" : hosts.error().message;
    if (hosts) {
      empty_answers_ = hosts->empty() ? std::min(empty_answers_ + 1, kEmptyAnswersToLeave) : 0;
      if (!hosts->empty() || empty_answers_ == kEmptyAnswersToLeave) hosts_ = *hosts;
      if (hosts->empty()) problem = "it has no address";
    }
    if (std::exchange(problem_, problem) != problem && !problem.empty())
      log::warning("cannot resolve {}: {}", name_, problem);
  }

  void list(const WorkerConfig& entry, std::vector<WorkerConfig>& workers) const override {
    const std::scoped_lock lock(mutex_);
    for (const std::string& host : hosts_) {
      WorkerConfig& worker = workers.emplace_back(entry);
      worker.address.host = host;
      if (worker.kv_events) worker.kv_events->host = host;
      if (worker.kv_replay) worker.kv_replay->host = host;
    }
  }

  std::string problem() const override {
    const std::scoped_lock lock(mutex_);
    if (problem_.empty()) return "";
    return fmt::format("{} does not resolve ({}); check the name", name_, problem_);
  }

 private:
  const std::string name_;
  const Resolve resolve_;
  mutable std::mutex mutex_;
  std::vector<std::string> hosts_;
  std::string problem_;
  int empty_answers_ = 0;
};

}  // namespace

std::shared_ptr<WorkerSource> WorkerSource::make(const WorkerConfig& entry, Resolve resolve,
                                                 std::function<void()> on_news) {
  if (entry.pods) return kubernetes::make_pod_source(*entry.pods, std::move(on_news));
  if (entry.origin != Origin::dns) return std::make_shared<WorkerSource>();
  return std::make_shared<DnsName>(entry.address.host, std::move(resolve));
}

}  // namespace baton::fleet
