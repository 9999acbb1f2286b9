#pragma once

#include <map>
#include <string>
#include <vector>

#include "baton/limits/tenant_use.h"

// The one command by which a router reports its tenants' use, and learns the other routers'.
namespace baton::limits {

// A router that is silent for this long has gone, and the others take its slots.
inline constexpr auto kRouterLifetime = std::chrono::seconds(5);

struct TenantReport {
  std::string_view name;
  Limits limits;
  TenantUse::Report use;
};

struct Answer {
  using Claims = std::map<std::string, Claim, std::less<>>;  // by tenant

  // Throws a Failure.
  static Answer parse(std::string_view text);

  std::map<std::string, Claims, std::less<>> routers;  // by id
  std::map<std::string, double, std::less<>> owed;     // by tenant
};

std::vector<std::string> exchange_command(std::string_view group, std::string_view router,
                                          std::span<const TenantReport> tenants);
std::vector<std::string> leave_command(std::string_view group, std::string_view router);

}  // namespace baton::limits
