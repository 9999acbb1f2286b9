#pragma once

#include <span>

#include "baton/fleet/pod_query.h"
#include "baton/fleet/worker.h"

#include "objects.h"

namespace baton::fleet::kubernetes {

struct PodWorkers {
  std::vector<WorkerConfig> workers;
  std::vector<std::string> complaints;  // of ready pods whose labels or annotations are wrong
};

// The workers that an entry of the config finds among these pods. `ports` are the entry's or its
// pool's.
PodWorkers workers_of(const WorkerConfig& entry, const Pods& pods,
                      std::span<const std::uint16_t> ports);

}  // namespace baton::fleet::kubernetes
