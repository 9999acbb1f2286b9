#include "membership.h"

#include <gtest/gtest.h>

#include "worker_source.h"

namespace baton::fleet {
namespace {

using Hosts = std::vector<std::string>;

WorkerConfig worker_at(std::string host) {
  return {.address = {std::move(host), 80}};
}

// A drained one has a "!" after its host.
Hosts hosts_of(const Membership& membership) {
  Hosts hosts;
  for (const Membership::Member& member : membership.members())
    hosts.push_back(member.config.address.host + (member.is_drained ? "!" : ""));
  return hosts;
}

TEST(Membership, OldWorkersServeUntilTheNewOnesHaveHadTheirTime) {
  Membership membership;
  membership.set_listed({worker_at("a"), worker_at("b")});
  membership.set_listed({worker_at("b"), worker_at("c")});
  EXPECT_EQ(hosts_of(membership), (Hosts{"b", "c", "a"}));
  membership.drop_leavers();
  EXPECT_EQ(hosts_of(membership), (Hosts{"b", "c"}));
}

TEST(Membership, ADrainEndsWhenTheAddressHasLeft) {
  Membership membership;
  EXPECT_TRUE(membership.set_listed({worker_at("a")}));
  ASSERT_TRUE(membership.set_standing({"a", 80}, Standing::drained));
  EXPECT_TRUE(membership.set_listed({worker_at("a"), worker_at("b")}));
  EXPECT_EQ(hosts_of(membership), (Hosts{"a!", "b"}));
  EXPECT_FALSE(membership.set_listed({worker_at("b")}));
  membership.drop_leavers();
  membership.set_listed({worker_at("a"), worker_at("b")});
  EXPECT_EQ(hosts_of(membership), (Hosts{"a", "b"}));
}

class FollowedName : public testing::Test {
 protected:
  Hosts listed_after(Result<Hosts> next_answer) {
    answer = std::move(next_answer);
    source->update();
    std::vector<WorkerConfig> workers;
    source->list(entry, workers);
    Hosts hosts;
    for (const WorkerConfig& worker : workers) {
      EXPECT_EQ(worker.kv_events, (net::Address{worker.address.host, 5557}));
      hosts.push_back(worker.address.host);
    }
    return hosts;
  }

  Result<Hosts> answer;
  WorkerConfig entry{
      .address = {"pods", 80}, .kv_events = net::Address{"pods", 5557}, .origin = Origin::dns};
  std::shared_ptr<WorkerSource> source =
      WorkerSource::make(entry, [this](const std::string&) { return answer; });
};

TEST_F(FollowedName, StandsForItsHostsAndKeepsThemWhileLookupsFail) {
  EXPECT_EQ(listed_after(Hosts{"a", "b"}), (Hosts{"a", "b"}));
  EXPECT_EQ(listed_after(fail(ErrorKind::unavailable, "no answer")), (Hosts{"a", "b"}));
}

TEST_F(FollowedName, MustBeDeniedSeveralTimesInARow) {
  for (int round = 0; round < 2; ++round) {
    listed_after(Hosts{"a"});
    for (int i = 1; i < kEmptyAnswersToLeave; ++i) EXPECT_EQ(listed_after(Hosts{}), Hosts{"a"});
  }
  EXPECT_EQ(listed_after(Hosts{}), Hosts{});
}

TEST(Membership, TheFileTakesOverAnAddedWorker) {
  Membership membership;
  ASSERT_TRUE(membership.add(worker_at("a")));
  membership.set_listed({worker_at("a")});
  membership.set_listed({worker_at("b")});
  membership.drop_leavers();
  EXPECT_EQ(hosts_of(membership), Hosts{"b"});
}

TEST(Membership, ARemovedWorkerOfTheFileStaysOutUntilItIsRestored) {
  Membership membership;
  membership.set_listed({worker_at("a")});
  ASSERT_TRUE(membership.set_standing({"a", 80}, Standing::removed));
  membership.set_listed({worker_at("a")});
  membership.drop_leavers();
  EXPECT_EQ(hosts_of(membership), Hosts{});
  ASSERT_TRUE(membership.set_standing({"a", 80}, Standing::member));
  EXPECT_EQ(hosts_of(membership), Hosts{"a"});
}

}  // namespace
}  // namespace baton::fleet
