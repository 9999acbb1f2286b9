#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "baton/fleet/worker.h"

namespace baton::fleet {

// A model's workers at one moment, for the threads that prepare requests. A worker that is down
// stays as it was last seen, and one that has never been up is what its config allows.
struct Roster {
  Roster(std::vector<std::shared_ptr<const Worker>> known,
         std::span<const routing::WorkerSpec> all);

  struct Selection {
    routing::WorkerSet workers;
    // Set if they can honour a job of tokens mode only in passthrough: the field that causes that.
    std::optional<std::string> passthrough_cause;
  };

  // The workers that can honour all of a job. If there are none, the error names the field.
  Result<Selection> select(const engines::Job& job) const;
  // Keeps only the deterministic ones, if those can serve a request among themselves.
  void prefer_deterministic(routing::WorkerSet& selected) const;
  // Whether no worker lacks it.
  bool all_have(engines::Feature feature) const;
  // False while the fleet is empty.
  bool all_lack(engines::Feature feature) const;
  // The least that any of them makes of the ids that come with this chat in passthrough.
  engines::IdUse id_use(const engines::Job& job, const routing::WorkerSet& selected) const;

  std::vector<std::shared_ptr<const Worker>> workers;
  // A fleet has many workers and few kinds, whose members refuse the same jobs. So a request is
  // checked against the first worker of each kind.
  std::vector<const Worker*> kinds;
  std::vector<std::size_t> kind_of;  // by worker
  std::vector<routing::WorkerSpec> specs;
  bool ready = false;              // a short request could be routed
  std::size_t context_tokens = 0;  // the longest of any worker's
  // How many replies the workers that are up can decode at once, if each of them tells.
  std::optional<std::size_t> max_running;
  std::vector<std::size_t> block_sizes;  // those that a prompt must be hashed at
  std::set<std::string, std::less<>> adapters;
};

}  // namespace baton::fleet
