#include "group_view.h"

namespace baton::limits {
namespace {

// A server that has restarted knows only the routers that are back. The others still use their
// shares, and come back within this time.
constexpr auto kRejoinTime = std::chrono::seconds(3);

}  // namespace

std::vector<TenantReport> GroupView::report(std::span<const LimitedTenant> tenants, TimePoint now) {
  std::vector<TenantReport> reports;
  for (const LimitedTenant& tenant : tenants)
    reports.push_back({tenant.name, tenant.limits, tenant.use->report(tenant.limits, now)});
  return reports;
}

bool GroupView::learn(std::span<const LimitedTenant> tenants, std::span<const TenantReport> sent,
                      Answer answer, TimePoint now) {
  if (!is_connected_) {
    is_connected_ = true;
    expected_ = last_.routers;
    expected_until_ = now + kRejoinTime;
  }
  std::erase_if(expected_, [&](const auto& router) {
    return now >= expected_until_ || answer.routers.contains(router.first);
  });
  answer.routers.insert(expected_.begin(), expected_.end());
  last_ = std::move(answer);

  bool is_changing = false;
  for (std::size_t index = 0; index < tenants.size(); ++index) {
    const LimitedTenant& tenant = tenants[index];
    std::vector<Claim> claims;
    std::size_t position = 0;
    for (const auto& [router, by_tenant] : last_.routers) {
      if (router < router_) position = claims.size() + by_tenant.count(tenant.name);
      const auto claim = by_tenant.find(tenant.name);
      if (router != router_ && claim != by_tenant.end()) claims.push_back(claim->second);
    }
    claims.insert(claims.begin() + static_cast<std::ptrdiff_t>(position), sent[index].use.claim);
    const auto owed = last_.owed.find(tenant.name);
    is_changing |=
        tenant.use->learn(sent[index].use, claims, position,
                          owed != last_.owed.end() ? owed->second : 0, tenant.limits, now);
  }
  return is_changing;
}

void GroupView::lose_server(std::span<const LimitedTenant> tenants) {
  is_connected_ = false;
  const auto position = std::distance(last_.routers.begin(), last_.routers.lower_bound(router_));
  for (const LimitedTenant& tenant : tenants)
    tenant.use->keep_to_own_share(status().routers, position);
}

SharingStatus GroupView::status() const {
  return {is_connected_, last_.routers.empty() ? assumed_routers_ : last_.routers.size()};
}

}  // namespace baton::limits
