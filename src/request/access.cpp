#include "baton/request/access.h"

#include "baton/base/text.h"

namespace baton::request {

Access::Access(std::vector<config::TenantEntry> tenants, const Access* earlier) {
  for (config::TenantEntry& entry : tenants) {
    keys_.add(std::exchange(entry.keys, {}), entry.name);
    total_weight_ += entry.weight;
    Tenant& tenant = tenants_[entry.name];
    if (earlier != nullptr && earlier->tenants_.contains(entry.name))
      tenant.use = earlier->tenants_.at(entry.name).use;
    tenant.settings = std::move(entry);
  }
}

std::vector<limits::LimitedTenant> Access::accounts() const {
  std::vector<limits::LimitedTenant> all;
  all.reserve(tenants_.size());
  for (const auto& [name, tenant] : tenants_)
    all.push_back({name, tenant.settings.limits, tenant.use});
  return all;
}

Result<Caller> Access::identify(const net::HttpMessage& request) {
  if (tenants_.empty()) return find(std::nullopt);
  const auto owner = keys_.owner_of(request);
  if (!owner) return std::unexpected(owner.error());
  return find(*owner);
}

Caller Access::find(std::optional<std::string_view> name) {
  if (!name) return {anyone_};
  const auto found = tenants_.find(*name);
  if (found == tenants_.end())
    throw Failure(
        {ErrorKind::not_found, fmt::format("there is no tenant '{}'", excerpt(*name)), "tenant"});
  const double weight = found->second.settings.weight;
  // The id follows from the name, so that a reload leaves a tenant its place in every line.
  return {found->second, {std::hash<std::string_view>()(*name), weight, weight / total_weight_}};
}

Result<std::optional<TenantShare>> Access::screen(const net::HttpMessage& request) {
  const bool is_probe =
      (request.path == "/health" || request.path == "/ready") && has_no_body(request);
  if (is_probe) return std::nullopt;
  const Result<Caller> caller = identify(request);
  if (!caller) return std::unexpected(caller.error());
  return caller->share;
}

}  // namespace baton::request
