#include <deque>
#include <list>
#include <random>

#include <gtest/gtest.h>

#include "group_view.h"

namespace baton::limits {
namespace {

// Routers whose reports and answers travel apart, and a server that holds their claims.
class Group {
 public:
  Group(std::size_t routers, std::size_t concurrency) : limits_{concurrency} {
    for (std::size_t index = 0; index < routers; ++index) {
      routers_.emplace_back(std::to_string(index), routers, limits_);
      lose_server(index);
    }
    settle();
  }

  // Each call takes an exchange one step on: the report is made, it arrives, the answer arrives.
  void step(std::size_t index) {
    Router& router = routers_[index];
    if (router.sent.empty()) {
      router.sent = GroupView::report(router.tenants, now);
    } else if (!router.answer) {
      server.routers[router.id]["t"] = router.sent[0].use.claim;
      router.answer = server;
    } else {
      router.view.learn(router.tenants, std::exchange(router.sent, {}),
                        *std::exchange(router.answer, {}), now);
    }
  }

  void exchange(std::size_t index) {
    do step(index);
    while (!routers_[index].sent.empty());
  }

  void settle() {
    for (std::size_t turn = 0; turn < 4 * routers_.size(); ++turn) exchange(turn % routers_.size());
  }

  void lose_server(std::size_t index) { routers_[index].view.lose_server(routers_[index].tenants); }

  void arrive(std::size_t index, std::size_t count) {
    Router& router = routers_[index];
    while (count-- > 0) router.waiting.emplace_back(*router.tenants[0].use);
    admit(index);
  }

  void admit(std::size_t index) {
    Router& router = routers_[index];
    for (auto next = router.waiting.begin(); next != router.waiting.end();) {
      const auto hold = next++;
      if (hold->grow_to(1, limits_))
        router.running.splice(router.running.end(), router.waiting, hold);
    }
  }

  void end_one(std::size_t index) {
    Router& router = routers_[index];
    if (!router.running.empty()) router.running.pop_front();
    while (router.waiting.size() > 50) router.waiting.pop_front();
  }

  std::size_t running(std::size_t index) const { return routers_[index].running.size(); }

  std::size_t running() const {
    std::size_t sum = 0;
    for (const Router& router : routers_) sum += router.running.size();
    return sum;
  }

  TimePoint now;
  Answer server;

 private:
  struct Router {
    Router(const std::string& name, std::size_t routers, Limits limits)
        : id(name), view(name, routers), tenants{{"t", limits, std::make_shared<TenantUse>()}} {}

    std::string id;
    GroupView view;
    std::vector<LimitedTenant> tenants;
    std::vector<TenantReport> sent;
    std::optional<Answer> answer;
    std::list<TenantUse::Hold> waiting;
    std::list<TenantUse::Hold> running;
  };

  Limits limits_;
  std::deque<Router> routers_;
};

TEST(Group, NoOrderOfEventsRunsMoreThanTheLimit) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    const std::size_t routers = 2 + seed % 4;
    const std::size_t limit = std::array{1, 2, 7, 30}.at(seed / 4 % 4);
    Group group(routers, limit);
    std::size_t most = 0;
    for (int event = 0; event < 2000; ++event) {
      const std::size_t router = random() % routers;
      const auto kind = random() % 20;
      if (kind == 0) group.arrive(router, 1 + random() % 8);
      if (kind >= 1 && kind < 5) group.end_one(router);
      if (kind >= 5 && kind < 9) group.admit(router);
      if (kind >= 9) group.step(router);
      most = std::max(most, group.running());
    }
    EXPECT_LE(most, limit) << "seed " << seed;
    EXPECT_GE(most * 10, limit * 9) << "seed " << seed;
  }
}

TEST(Group, OneRouterGetsTheWholeLimitIfAllRequestsComeToIt) {
  for (const std::size_t limit : {1, 2, 30}) {
    Group group(3, limit);
    group.arrive(2, limit + 5);
    group.settle();
    group.admit(2);
    EXPECT_EQ(group.running(2), limit);
  }
}

TEST(Group, ARouterThatIsBackFirstLeavesTheOthersTheirSharesForAWhile) {
  Group group(3, 30);
  group.server = {};
  group.lose_server(0);
  group.arrive(0, 40);
  const auto running_after = [&](Duration time) {
    group.now += time;
    for (int turn = 0; turn < 4; ++turn) group.exchange(0);
    group.admit(0);
    return group.running(0);
  };
  EXPECT_EQ(running_after(std::chrono::seconds(1)), 10);
  EXPECT_EQ(running_after(std::chrono::seconds(5)), 30);
}

TEST(Group, OwnSharesAddUpToTheLimit) {
  Group group(3, 10);
  for (std::size_t router = 0; router < 3; ++router) {
    group.lose_server(router);
    group.arrive(router, 10);
  }
  EXPECT_EQ(group.running(), 10);
}

}  // namespace
}  // namespace baton::limits
