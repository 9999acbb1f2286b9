#pragma once

#include "baton/fleet/worker.h"

namespace baton::fleet {

// Tells which workers one entry of the config stands for. It outlasts a reload that keeps the
// entry's address.
class WorkerSource {
 public:
  struct Listing {
    // Nothing until the source has first given some.
    std::optional<std::vector<WorkerConfig>> workers;
    std::string problem;  // for the operator
  };

  using Resolve = std::function<Result<std::vector<std::string>>(const std::string& name)>;

  static std::unique_ptr<WorkerSource> make(Origin origin, Resolve resolve);
  virtual ~WorkerSource() = default;

  // It may block. A source that cannot be asked lists the workers that it had.
  virtual Listing list(const WorkerConfig& entry) = 0;
};

// A name server that restarts may deny a name for a moment, so it must do so this often in a row.
inline constexpr int kEmptyAnswersToLeave = 5;

}  // namespace baton::fleet
