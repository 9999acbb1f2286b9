#pragma once

#include "baton/dispatch/recovery.h"
#include "baton/net/gate.h"
#include "baton/net/sized_pools.h"

// What dispatches share. All of it may be used from any thread.
namespace baton::dispatch {

// For all models, for as long as the process runs.
struct Resources {
  Resources(std::size_t slot_count, std::size_t threads)
      : slots(FairLimit::of(slot_count)), pools(threads) {}

  net::Gate slots;  // one for each choice that runs
  net::SizedPools pools;
  net::TaskGroup legs;  // which can outlive their request
};

// A model's workers, with what is kept of the requests on them. It outlasts a reload.
struct SharedFleet {
  fleet::Fleet fleet;
  Quarantine quarantine;
  engines::ImageExpansions images;
  // A slot for each reply that the workers can decode at once. Choices wait here, since the
  // workers' own queues ignore tenants' shares.
  net::Gate decode_slots{{INT32_MAX}, net::Gate::Limit::soft};
  std::atomic<std::uint64_t> missing_handoffs = 0;
  std::atomic<std::uint64_t> cache_releases = 0;
};

// One model's fleet, with the rules for it under one reading of the config.
struct Backend {
  Resources& resources;
  const std::shared_ptr<SharedFleet> shared;
  const Timeouts timeouts;
  const Retries retries;
  const bool holds_back;  // choices wait here while the workers decode as many as they can
  TokenBucket retry_budget{static_cast<double>(retries.budget), Recovery::kRetriesPerSecond};
};

}  // namespace baton::dispatch
