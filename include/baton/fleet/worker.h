#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <set>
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

// Who named a worker.
enum class Origin { file, dns, admin, kubernetes };

inline constexpr std::array<std::string_view, 4> kOriginNames{"file", "dns", "admin", "kubernetes"};

// A worker that is drained or removed gets no new requests, and is probed only until its last ends.
enum class Standing { member, drained, removed };

struct PodQuery;

// Each is empty for a worker that is no pod.
struct PodIdentity {
  std::string name;
  std::string uid;
  std::string revision;
  std::string image;                // of its engine's container, if it names no revision
  routing::CacheFlags cache_flags;  // likewise

  bool operator==(const PodIdentity&) const = default;
};

struct WorkerConfig {
  net::Address address;
  net::TlsContext tls;
  const engines::Adapter* engine = nullptr;
  Role role = Role::both;
  // For rank 0, in place of what the worker advertises.
  std::optional<net::Address> kv_events;
  std::optional<net::Address> kv_replay;
  WorkerKeys keys;
  engines::WorkerClaims claims;
  Origin origin = Origin::file;  // in a config, `dns` stands for every address of the host
  // In a config, the entry stands for these pods, and its host is only their description.
  std::shared_ptr<const PodQuery> pods;
  PodIdentity pod;

  std::string url() const { return address.to_url(tls ? "https" : "http"); }
  // A poll takes the events away, so they can have only one reader.
  bool events_are_polled() const { return !engine->traits.events_path.empty() && !kv_events; }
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
  Standing standing = Standing::member;

  // One that is out of the fleet objects to nothing, since routing never picks it.
  std::optional<Error> why_not(const engines::Job& job) const {
    if (standing != Standing::member) return std::nullopt;
    return engines::why_not(job, *config.engine, config.role, facts);
  }
  // Whether the two agree in all that `why_not` reads.
  bool refuses_as(const Worker& other) const {
    return standing == other.standing && config.engine == other.config.engine &&
           config.role == other.config.role && facts.lacks == other.facts.lacks &&
           facts.adapters == other.facts.adapters;
  }
};

struct WorkerStatus {
  enum class State { not_contacted, up, down };

  WorkerConfig config;
  std::shared_ptr<const Worker> worker;  // null until it has been up
  State state = State::not_contacted;
  std::string down_because;
  bool cache_is_followed = false;
  Standing standing = Standing::member;
  // These three are since it came up.
  std::set<std::size_t> ranks_with_events;
  bool has_announced_blocks = false;      // of the size that it reports
  bool has_announced_odd_blocks = false;  // of another size
  std::weak_ptr<Vitals> vitals;           // once it is out of the fleet
  std::vector<routing::RankStatus> ranks;
  // Recently used tokens that no other worker of its role has cached, as of up to 30 s ago. Of a
  // role's workers, the one with the least is the best to remove.
  std::size_t cache_loss_tokens = 0;

  bool is_up() const { return state == State::up; }
  // A prefill worker's load ends before its cache has been fetched.
  bool has_requests() const {
    const auto alive = vitals.lock();
    return (alive && alive->is_watched()) ||
           std::ranges::any_of(ranks, [](const auto& rank) { return rank.load.requests > 0; });
  }
};

}  // namespace baton::fleet
