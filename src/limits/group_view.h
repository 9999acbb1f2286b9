#pragma once

#include "baton/limits/sharing.h"

#include "exchange.h"

namespace baton::limits {

// What one router believes of its group, and what follows for its tenants. It touches no socket.
class GroupView {
 public:
  GroupView(std::string router, std::size_t assumed_routers)
      : router_(std::move(router)), assumed_routers_(assumed_routers) {}

  static std::vector<TenantReport> report(std::span<const LimitedTenant> tenants, TimePoint now);
  // Takes the answer to a report. Returns whether slots are changing hands.
  bool learn(std::span<const LimitedTenant> tenants, std::span<const TenantReport> sent,
             Answer answer, TimePoint now);
  void lose_server(std::span<const LimitedTenant> tenants);

  SharingStatus status() const;

 private:
  std::string router_;
  std::size_t assumed_routers_;
  Answer last_;
  bool is_connected_ = false;
  decltype(Answer::routers) expected_;  // those that have not come back since the server has
  TimePoint expected_until_;
};

}  // namespace baton::limits
