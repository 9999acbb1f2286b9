#include "membership.h"

#include <gtest/gtest.h>

namespace baton::fleet {
namespace {

using Hosts = std::vector<std::string>;

WorkerConfig worker_at(std::string host) {
  return {.address = {std::move(host), 80}};
}

WorkerConfig followed(std::string name) {
  WorkerConfig worker = worker_at(std::move(name));
  worker.origin = Origin::dns;
  return worker;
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
  membership.configure({worker_at("a"), worker_at("b")});
  membership.configure({worker_at("b"), worker_at("c")});
  EXPECT_EQ(hosts_of(membership), (Hosts{"b", "c", "a"}));
  membership.drop_leavers();
  EXPECT_EQ(hosts_of(membership), (Hosts{"b", "c"}));
}

TEST(Membership, ANameStandsForItsHostsAndSoDoItsEventPorts) {
  Membership membership;
  WorkerConfig worker = followed("pods");
  worker.kv_events = net::Address{"pods", 5557};
  membership.configure({worker_at("a"), worker});
  EXPECT_EQ(membership.names_to_resolve(), Hosts{"pods"});
  membership.set_hosts("pods", {"a", "b"});
  EXPECT_EQ(hosts_of(membership), (Hosts{"a", "b"}));
  EXPECT_EQ(membership.members()[1].config.kv_events, (net::Address{"b", 5557}));
}

TEST(Membership, ADrainEndsWhenTheAddressLeavesTheName) {
  Membership membership;
  membership.configure({followed("pods")});
  membership.set_hosts("pods", {"a"});
  ASSERT_TRUE(membership.set_standing({"a", 80}, Standing::drained));
  membership.set_hosts("pods", {"a", "b"});
  EXPECT_EQ(hosts_of(membership), (Hosts{"a!", "b"}));
  membership.set_hosts("pods", {"b"});
  membership.set_hosts("pods", {"a", "b"});
  EXPECT_EQ(hosts_of(membership), (Hosts{"a", "b"}));
}

TEST(Membership, NewHostsCanJoinBeforeThoseThatTheyReplaceLeave) {
  Membership membership;
  membership.configure({followed("pods")});
  EXPECT_FALSE(membership.add_hosts("pods", {"a"}));
  EXPECT_FALSE(membership.add_hosts("pods", {"a", "b"}));
  EXPECT_FALSE(membership.add_hosts("pods", {"b"}));
  EXPECT_TRUE(membership.add_hosts("pods", {"c"}));
  EXPECT_EQ(hosts_of(membership), (Hosts{"a", "b", "c"}));
}

TEST(Membership, ANameMustBeDeniedSeveralTimesInARow) {
  Membership membership;
  membership.configure({followed("pods")});
  for (int round = 0; round < 2; ++round) {
    membership.set_hosts("pods", {"a"});
    for (int i = 1; i < Membership::kEmptyAnswersToLeave; ++i) membership.set_hosts("pods", {});
    EXPECT_EQ(hosts_of(membership), Hosts{"a"});
  }
  membership.set_hosts("pods", {});
  EXPECT_EQ(hosts_of(membership), Hosts{});
}

TEST(Membership, TheFileTakesOverAnAddedWorker) {
  Membership membership;
  ASSERT_TRUE(membership.add(worker_at("a")));
  membership.configure({worker_at("a")});
  membership.configure({worker_at("b")});
  membership.drop_leavers();
  EXPECT_EQ(hosts_of(membership), Hosts{"b"});
}

TEST(Membership, ARemovedWorkerOfTheFileStaysOutUntilItIsRestored) {
  Membership membership;
  membership.configure({worker_at("a")});
  ASSERT_TRUE(membership.set_standing({"a", 80}, Standing::removed));
  membership.configure({worker_at("a")});
  membership.drop_leavers();
  EXPECT_EQ(hosts_of(membership), Hosts{});
  ASSERT_TRUE(membership.set_standing({"a", 80}, Standing::member));
  EXPECT_EQ(hosts_of(membership), Hosts{"a"});
}

}  // namespace
}  // namespace baton::fleet
