#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "baton/engines/adapter.h"
#include "baton/fleet/vitals.h"
#include "baton/net/http_call.h"
#include "baton/routing/router.h"

namespace baton::fleet {

// Each is empty if the worker needs none.
struct WorkerKeys {
  std::string api;
  std::string admin;    // SGLang wants it for an abort, if it has one
  std::string signing;  // TensorRT-LLM's internal_request_auth_key
};

struct WorkerConfig {
  net::Address address;
  net::TlsContext tls;
  engines::Engine engine = engines::Engine::sglang;
  Role role = Role::both;
  // For rank 0, in place of what the worker advertises.
  std::optional<net::Address> kv_events;
  std::optional<net::Address> kv_replay;
  WorkerKeys keys;
  engines::WorkerClaims claims;

  std::string url() const { return address.to_url(tls ? "https" : "http"); }
  const engines::Adapter& adapter() const { return engines::Adapter::of(engine); }
};

inline void authorize(net::HttpCall& call, std::string_view key) {
  if (!key.empty()) call.add_header("Authorization", fmt::format("Bearer {}", key));
}

// A worker as it was when it came up. Requests keep it for as long as they run.
struct Worker {
  routing::WorkerId id = 0;
  WorkerConfig config;
  engines::WorkerFacts facts;
  std::shared_ptr<Vitals> vitals;  // null for one that has never been up
};

struct WorkerStatus {
  WorkerConfig config;
  std::shared_ptr<const Worker> worker;  // null until it has been up
  std::optional<std::string> down_because;
  bool cache_is_followed = false;
  std::vector<routing::RankStatus> ranks;
};

}  // namespace baton::fleet
