#pragma once

#include <map>

#include "baton/base/token_bucket.h"
#include "baton/config/config.h"
#include "baton/request/keys.h"

namespace baton::request {

// Whoever a key belongs to. Safe to use from many threads.
struct Tenant {
  explicit Tenant(config::TenantEntry entry, const Tenant* earlier = nullptr);

  // What is folded into its cache salts.
  std::string_view cache_name() const {
    return settings.own_cache ? settings.name : std::string_view();
  }

  const config::TenantEntry settings;  // without its keys
  Allowance running;
  std::optional<TokenBucket> tokens;
};

struct Caller {
  Tenant& tenant;
  TenantShare share;
};

// Decides by a request's head which client is calling.
class Access {
 public:
  // A tenant of `earlier` keeps its running requests, and its tokens unless its settings change.
  Access(std::vector<config::TenantEntry> tenants, const Access* earlier);

  // With no tenants in the config, all callers are one, which has no name and no limits.
  Result<Caller> identify(const net::HttpMessage& request);
  // For an operator who asks on a tenant's behalf. Throws a Failure.
  Caller find(std::optional<std::string_view> name);
  // As HttpService::screen wants it.
  Result<std::optional<TenantShare>> screen(const net::HttpMessage& request);

 private:
  Tenant anyone_{{.max_priority = INT64_MAX}};
  std::map<std::string, std::shared_ptr<Tenant>, std::less<>> tenants_;
  double total_weight_ = 0;
  Keys keys_;
};

}  // namespace baton::request
