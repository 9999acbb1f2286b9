// A Redis server's answer to a router's report.

#include "fuzzer.h"
#include "limits/group_view.h"

namespace baton::fuzz {

void consume(std::string_view input) {
  using namespace limits;
  const Limits bounds{.concurrency = 10, .tokens_per_minute = 600};
  const std::vector<LimitedTenant> tenants{{"t", bounds, std::make_shared<TenantUse>()}};
  GroupView view("m", 1);
  for (int round = 0; round < 2; ++round)
    view.learn(tenants, GroupView::report(tenants, {}), Answer::parse(input), {});

  TenantUse& use = *tenants[0].use;
  require(!TenantUse::Hold(use).grow_to(11, bounds), "no answer raises a limit");
  require(use.take_tokens(1, bounds, {}).value_or(Duration()) <= std::chrono::hours(24),
          "a wait is at most a day");
  view.lose_server(tenants);
  require(!TenantUse::Hold(use).grow_to(11, bounds), "nor does the loss of the server");
}

}  // namespace baton::fuzz
