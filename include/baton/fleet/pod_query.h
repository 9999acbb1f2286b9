#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <fmt/core.h>

namespace baton::fleet {

inline constexpr std::size_t kMaxPortsOfPod = 64;

// Which pods an entry of the config stands for, and how they become workers.
struct PodQuery {
  std::string name_space;  // empty for baton's own
  // One of these two is set.
  std::string selector;
  std::string pool;                  // an InferencePool, which has a selector and ports
  std::vector<std::uint16_t> ports;  // with a selector
  // Not the hash of a pod's template, since prefill's and decode's templates always differ.
  std::string revision_label = "disaggregatedset.x-k8s.io/revision";
  bool leaders_only = true;  // of a LeaderWorkerSet's pods
  // Whether the entry leaves these to each pod's labels.
  bool role_from_labels = false;
  bool engine_from_labels = false;

  // Queries with the same description share one watch.
  std::string describe() const {
    return fmt::format("{}{}{}", pool.empty() ? "pods " + selector : "InferencePool " + pool,
                       name_space.empty() ? "" : " in ", name_space);
  }
};

}  // namespace baton::fleet
