#pragma once

#include <map>

#include "baton/config/config.h"
#include "baton/request/keys.h"

namespace baton::request {

// Whoever a key belongs to. Safe to use from many threads.
struct Tenant {
  // What is folded into its cache salts.
  std::string_view cache_name() const {
    return settings.own_cache ? settings.name : std::string_view();
  }

  config::TenantEntry settings;  // without its keys
  std::shared_ptr<limits::TenantUse> use = std::make_shared<limits::TenantUse>();
};

struct Caller {
  const Tenant& tenant;
  TenantShare share;
};

// Decides by a request's head which client is calling.
class Access {
 public:
  // A tenant of `earlier` keeps its running requests, and the tokens that it has used.
  Access(std::vector<config::TenantEntry> tenants, const Access* earlier);

  // With no tenants in the config, all callers are one, which has no name and no limits.
  Result<Caller> identify(const net::HttpMessage& request);
  // For an operator who asks on a tenant's behalf. Throws a Failure.
  Caller find(std::optional<std::string_view> name);
  // As HttpService::screen wants it.
  Result<std::optional<TenantShare>> screen(const net::HttpMessage& request);
  std::vector<limits::LimitedTenant> accounts() const;

 private:
  Tenant anyone_{{.max_priority = INT64_MAX}};
  std::map<std::string, Tenant, std::less<>> tenants_;
  double total_weight_ = 0;
  Keys keys_;
};

}  // namespace baton::request
