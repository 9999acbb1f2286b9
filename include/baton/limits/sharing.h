#pragma once

#include <memory>
#include <string>
#include <vector>

#include "baton/limits/tenant_use.h"
#include "baton/net/redis.h"

namespace baton::limits {

struct SharingSettings {
  net::RedisServer server;
  std::string group = "baton";  // routers share limits with those of their own group
  std::size_t routers = 1;      // that it assumes until it has reached the server
};

struct LimitedTenant {
  std::string name;
  Limits limits;
  std::shared_ptr<TenantUse> use;
};

struct SharingStatus {
  bool is_connected = false;
  std::size_t routers = 1;
};

// Keeps tenants' accounts in step with other routers', through a server, on a thread of its own.
class Sharing {
 public:
  Sharing();
  // Hands this router's slots back.
  ~Sharing();

  // With no settings, each tenant has its whole limits here. One thread calls this.
  void configure(const std::optional<SharingSettings>& settings,
                 std::vector<LimitedTenant> tenants);
  // Nothing if there is no server. Any thread may ask.
  std::optional<SharingStatus> status() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Whether the server takes a report. It changes nothing for the routers that are running.
Result<> try_sharing(const SharingSettings& settings);

}  // namespace baton::limits
