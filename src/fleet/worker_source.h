#pragma once

#include "baton/fleet/worker.h"

namespace baton::fleet {

// Tells which workers the config's entries for one host stand for. It outlasts a reload that keeps
// that host. Safe to use from many threads. This base takes each entry as it is.
class WorkerSource {
 public:
  using Resolve = std::function<Result<std::vector<std::string>>(const std::string& name)>;

  // A source that learns of changes by itself calls `on_news`, on any thread.
  static std::shared_ptr<WorkerSource> make(
      const WorkerConfig& entry, Resolve resolve, std::function<void()> on_news = [] {});
  virtual ~WorkerSource() = default;

  // Asks again, which may block. A source that gets no answer keeps the workers that it had.
  virtual void update() {}
  virtual void list(const WorkerConfig& entry, std::vector<WorkerConfig>& workers) const {
    workers.push_back(entry);
  }
  // Why it has no workers, or no news of them. It names the source.
  virtual std::string problem() const { return ""; }
};

// A name server that restarts may deny a name for a moment, so it must do so this often in a row.
inline constexpr int kEmptyAnswersToLeave = 5;

}  // namespace baton::fleet
