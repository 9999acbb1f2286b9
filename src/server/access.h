#pragma once

#include <array>
#include <map>

#include "baton/base/token_bucket.h"
#include "baton/server/config.h"

namespace baton::server {

// Whoever a key belongs to. Safe to use from many threads.
struct Tenant {
  explicit Tenant(TenantEntry entry, const Tenant* earlier = nullptr);

  // What is folded into its cache salts.
  std::string_view cache_name() const {
    return settings.own_cache ? settings.name : std::string_view();
  }

  const TenantEntry settings;  // without its keys
  Allowance running;
  std::optional<TokenBucket> tokens;
};

// Decides by a request's head who is calling, and whether they may come in.
class Access {
 public:
  // A tenant of `earlier` keeps its running requests, and its tokens unless its settings change.
  Access(const Config& config, const Access* earlier);

  // With no tenants in the config, all callers are one, which has no name and no limits.
  Result<Tenant*> identify(const net::HttpMessage& request);
  // For an operator who asks on a tenant's behalf. Throws a Failure.
  Tenant& find(std::optional<std::string_view> name);

  TenantShare share_of(const Tenant& tenant) const;

  // As HttpService::screen wants them.
  Result<std::optional<TenantShare>> screen_client(const net::HttpMessage& request);
  Result<std::optional<TenantShare>> screen_admin(const net::HttpMessage& request) const;

 private:
  struct Key {
    std::array<unsigned char, 32> digest;
    Tenant* tenant;  // null for the admin port
  };

  static const Key* match(const std::vector<Key>& keys, const net::HttpMessage& request);

  Tenant anyone_{{.max_priority = INT64_MAX}};
  std::map<std::string, std::shared_ptr<Tenant>, std::less<>> tenants_;
  double total_weight_ = 0;
  std::vector<Key> client_keys_;
  std::vector<Key> admin_keys_;
};

}  // namespace baton::server
