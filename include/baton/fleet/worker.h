#pragma once

#include <optional>
#include <string>
#include <vector>

#include "baton/engines/worker_facts.h"
#include "baton/net/address.h"
#include "baton/routing/router.h"

namespace baton::fleet {

struct WorkerConfig {
  net::Address address;
  engines::Engine engine = engines::Engine::sglang;
  Role role = Role::both;
  // For rank 0, in place of what the worker advertises.
  std::optional<net::Address> kv_events;
  std::optional<net::Address> kv_replay;

  std::string url() const { return address.to_url("http"); }
};

// A worker as it was when it came up. Requests keep it for as long as they run.
struct Worker {
  routing::WorkerId id = 0;
  WorkerConfig config;
  engines::WorkerFacts facts;
};

struct WorkerStatus {
  WorkerConfig config;
  std::optional<std::string> down_because;
  std::vector<routing::RankStatus> ranks;
};

}  // namespace baton::fleet
