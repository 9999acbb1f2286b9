// Who is blamed when workers die or fail.

#include <gtest/gtest.h>

#include "simulation.h"

namespace baton::dispatch {
namespace {

using Body = Simulation::Body;

class Seeded : public testing::TestWithParam<unsigned> {
 protected:
  static Simulation both_workers(std::size_t count) {
    return {GetParam(), std::vector(count, Role::both)};
  }
};

TEST_P(Seeded, ACommonBodyThatIsCaughtInTwoRestartsIsClearedByItsSuccesses) {
  Simulation fleet = both_workers(2);
  for (std::size_t restart = 0; restart < 6; ++restart) {
    for (int ping = 0; ping < 20; ++ping) fleet.send({.fingerprint = 1});
    fleet.run_for_a_while();
    fleet.kill(restart % 2);
    fleet.finish();
    fleet.restart(restart % 2);
  }
  EXPECT_EQ(fleet.failed_innocents(), 0U);
  EXPECT_EQ(fleet.taken_out(), 0U);
}

TEST_P(Seeded, TheDeathOfAHostWithTwoWorkersIsOneEvent) {
  Simulation fleet = both_workers(3);
  for (std::uint64_t id = 0; id < 20; ++id) fleet.send({.fingerprint = id, .choices = 4});
  fleet.run_for_a_while();
  fleet.kill(0);
  fleet.run(GetParam() % 20);
  fleet.kill(1);
  fleet.finish();
  EXPECT_EQ(fleet.failed_innocents(), 0U);
  EXPECT_EQ(fleet.taken_out(), 0U);
}

// Suspects take turns, so most of them are still waiting at the second death.
TEST_P(Seeded, SuspectsOfAPrefillWorkersDeathOutliveThatOfTheDecodeWorkerTheyWereToHave) {
  Simulation fleet(GetParam(), {Role::prefill, Role::prefill, Role::decode, Role::decode});
  for (std::uint64_t id = 0; id < 100; ++id) fleet.send({.fingerprint = id});
  fleet.run(1);
  const std::size_t prefill = GetParam() / 2 % 2;
  fleet.kill(prefill);
  fleet.run(30);
  fleet.restart(prefill);
  fleet.run_for_a_while();
  fleet.kill(2 + GetParam() % 2);
  fleet.finish();
  EXPECT_GT(fleet.retries, 10U);
  EXPECT_EQ(fleet.failed_innocents(), 0U);
}

void send_crowd_around(const Body& culprit, Simulation& fleet) {
  for (std::uint64_t id = 1; id <= 120; ++id) {
    fleet.send({.fingerprint = id, .tokens = 100});
    if (id % 30 == 0) fleet.run_for_a_while();
    if (id == 90) fleet.send(culprit);
  }
  fleet.finish();
}

TEST_P(Seeded, AmongManyOnlyTheRequestThatKillsIsRefusedAndItKillsTwice) {
  for (const Body culprit :
       {Body{.kills_after = 0}, Body{.choices = 16, .kills_after = 0}, Body{.kills_after = 3}}) {
    Simulation fleet = both_workers(3);
    send_crowd_around(culprit, fleet);
    EXPECT_TRUE(fleet.quarantine.holds(culprit.fingerprint, fleet.now));
    fleet.send(culprit);
    fleet.finish();
    EXPECT_EQ(fleet.deaths, 2U);
    EXPECT_EQ(fleet.failed_innocents(), 0U);
    EXPECT_EQ(fleet.taken_out(), 0U);
    EXPECT_FALSE(fleet.quarantine.holds(culprit.fingerprint, fleet.now + Quarantine::kRefusalTime));
  }
}

TEST_P(Seeded, ARequestThatKillsLateInItsReplyKillsThreeTimes) {
  Simulation fleet = both_workers(4);
  const Body culprit{.tokens = 1000, .kills_after = 30};
  send_crowd_around(culprit, fleet);
  EXPECT_TRUE(fleet.quarantine.holds(culprit.fingerprint, fleet.now));
  EXPECT_EQ(fleet.deaths, 3U);
  EXPECT_EQ(fleet.failed_innocents(), 0U);
}

TEST_P(Seeded, OfFailingPairsTheWorkerThatTheyHaveInCommonLeaves) {
  for (std::size_t broken = 0; broken < 4; ++broken) {
    Simulation fleet(GetParam(), {Role::prefill, Role::prefill, Role::decode, Role::decode});
    fleet.workers[broken].has_wrong_secret = true;
    for (std::uint64_t id = 0; id < 60; ++id) {
      fleet.send({.fingerprint = id, .tokens = 5});
      // One at a time, the same pairs come up again and again.
      GetParam() % 2 == 0 ? fleet.finish() : fleet.run_for_a_while();
    }
    fleet.finish();
    EXPECT_TRUE(fleet.workers[broken].was_taken_out) << broken;
    EXPECT_EQ(fleet.taken_out(), 1U) << broken;
    EXPECT_EQ(fleet.failed_innocents(), 0U) << broken;
    EXPECT_LT(fleet.retries, 15U) << broken;
  }
}

TEST(LongReply, SurvivesAnyNumberOfFailuresIfItGetsFarBetweenThem) {
  for (const std::size_t tokens_between : {kFarIntoReply, kFarIntoReply - 2}) {
    Simulation fleet(0, std::vector(3, Role::both));
    for (std::size_t i = 1; i < 10; ++i)
      fleet.faults.push_back({i * (tokens_between + 1), ErrorKind::upstream});
    fleet.send({.tokens = 1000});
    fleet.finish();
    EXPECT_EQ(fleet.retries, tokens_between == kFarIntoReply ? 9U : 1U);
  }
}

INSTANTIATE_TEST_SUITE_P(Blame, Seeded, testing::Range(0U, 12U));

}  // namespace
}  // namespace baton::dispatch
