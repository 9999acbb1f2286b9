#include "advisor.h"

#include <thread>

#include <gtest/gtest.h>

#include "forecast.h"
#include "simulated_fleet.h"
#include "traffic.h"

namespace baton::sizing {
namespace {

using namespace std::chrono_literals;

routing::Survey survey_of(const Counts& workers, std::size_t ranks_each = 1) {
  routing::Survey survey{.can_serve = true,
                         .prefill_speed = {{.per_request = 0.01, .per_token = 1e-4}},
                         .decode_speed = {{.per_step = 0.02}}};
  for (const Role role : routing::kRoles)
    survey.roles[role] = {workers[role], workers[role] * ranks_each, 1'000'000};
  return survey;
}

class Advising : public testing::Test {
 protected:
  // Evenly spaced requests of 10 blocks, which take a rank 0.52 s if none is cached.
  void send(double rate, Duration span) {
    for (const TimePoint end = now + span; now < end; now += from_seconds(1 / rate)) {
      Served request = request_of(sent++ % owners, 10, now);
      request.first_token = observed_first_token;
      request.output_tokens = output_tokens;
      advisor.note(request);
    }
  }
  Advice review() { return advisor.review(settings, survey, now); }
  // With a review each minute.
  Advice run(double rate, int minutes) {
    for (int minute = 1; minute < minutes; ++minute) {
      send(rate, 1min);
      review();
    }
    send(rate, 1min);
    return review();
  }

  Advisor advisor{2min};
  Sizer::Settings settings{{.first_token = 2}};
  routing::Survey survey = survey_of({2, 1});
  TimePoint now;
  std::uint64_t sent = 0;
  std::uint64_t owners = UINT32_MAX;
  double observed_first_token = 0.5;
  std::size_t output_tokens = 50;
};

TEST_F(Advising, KeepsTheFleetWhileItLearns) {
  send(1, 5s);
  EXPECT_EQ(review().basis, Basis::learning);
  send(10, 10s);
  survey.prefill_speed.reset();
  const Advice advice = review();
  EXPECT_EQ(advice.basis, Basis::learning);
  EXPECT_EQ(advice.desired, (Counts{2, 1}));
}

TEST_F(Advising, GrowsAtOnceToWhatTheLoadNeeds) {
  const Advice advice = run(8, 1);  // 4.2 ranks' worth
  EXPECT_EQ(advice.basis, Basis::replay);
  EXPECT_EQ(advice.desired, (Counts{5, 1}));
  EXPECT_LT(advice.at_current->within_targets, 0.95);
  EXPECT_GE(advice.at_desired->within_targets, 0.95);
  EXPECT_NEAR(advice.requests_per_second, 8, 0.1);
}

TEST_F(Advising, TakesOneBurstThatIsWithinTheTargetsForNoOverload) {
  settings.targets.first_token = 10;
  send(1000, 24ms);
  now += 30s;
  const Advice advice = review();
  EXPECT_EQ(advice.basis, Basis::replay);
  EXPECT_EQ(advice.desired, (Counts{2, 1}));
}

TEST_F(Advising, CountsWorkersAndNotRanks) {
  survey = survey_of({1, 1}, 2);
  EXPECT_EQ(run(8, 1).desired, (Counts{3, 1}));
}

TEST_F(Advising, UsesTheSpeedThatTheRouterHasLearned) {
  survey.prefill_speed->per_token /= 4;
  EXPECT_EQ(run(8, 1).desired, (Counts{2, 1}));
}

TEST_F(Advising, SizesDecodeByTheTokenGap) {
  settings.targets = {.token_gap = 0.05};
  survey = survey_of({6, 1});
  survey.decode_speed->per_running_token = 1e-6;  // 5 replies to a rank reach the target
  const Advice advice = run(8, 1);
  EXPECT_EQ(advice.desired.prefill, 6);
  EXPECT_EQ(advice.desired.decode, 4);
}

// The trace spans 22 s and a reply takes 100 s, so 20,000 run at once but no replay has that many.
class AdvisingOnLongReplies : public Advising {
 protected:
  std::size_t decode_workers() {
    owners = 10;
    output_tokens = 5000;
    return run(200, 1).desired.decode;
  }
  void SetUp() override {
    survey = survey_of({4, 4}, 8);
    survey.roles.decode.capacity_tokens = 100'000'000;
  }
};

TEST_F(AdvisingOnLongReplies, GivesThemTheirMemory) {
  survey.roles.decode.capacity_tokens = 3'000'000;  // for 296 of them
  EXPECT_EQ(decode_workers(), 9);
}

TEST_F(AdvisingOnLongReplies, GivesThemTheirSlots) {
  survey.roles.decode.max_running = 256;
  EXPECT_EQ(decode_workers(), 11);
}

TEST_F(AdvisingOnLongReplies, KeepsTheirGapWithinTheTarget) {
  settings.targets.token_gap = 0.04;
  survey.decode_speed->per_running_token =
      1e-8;  // 390 to a rank double the gap, and so their number
  EXPECT_EQ(decode_workers(), 13);
}

TEST_F(Advising, DoesNotGrowForTurnsThatWaitForAPromptThatIsTooLong) {
  // Every 2 minutes, a prompt that takes 10 s and four turns that need it: 4 % of all requests.
  survey = survey_of({3, 1});
  for (std::uint64_t owner = 1000; owner < 1005; ++owner) {
    for (std::size_t turn = 0; turn < 5; ++turn) {
      advisor.note(request_of(owner, 200 + turn, now));
      send(1, 1s);
    }
    send(1, 115s);
  }
  const Advice advice = review();
  EXPECT_EQ(advice.basis, Basis::replay);
  EXPECT_EQ(advice.desired, (Counts{3, 1}));
}

TEST_F(Advising, TakesTwoMissesInAnOpeningBurstForChance) {
  observed_first_token = 3;
  send(1000, 2ms);
  observed_first_token = 0.5;
  send(1000, 4ms);
  send(2, 15s);
  const Advice advice = review();
  EXPECT_LT(advice.observed->within_targets, 0.95);
  EXPECT_EQ(advice.desired, (Counts{2, 1}));
  EXPECT_FALSE(advice.explanation.contains("Real requests")) << advice.explanation;
}

TEST_F(Advising, UndoesAFallOnlyForACollapse) {
  survey = survey_of({6, 1});
  while (run(7, 1).desired.prefill == 6) continue;
  const Counts fallen = review().desired;
  const auto keep_busy = [&](double share) {
    const double seconds = share * static_cast<double>(fallen.prefill) / 7;
    survey.prefill_speed->per_token = (seconds - 0.01) / (10 * kTestBlock);
    return run(7, 1).desired.prefill;
  };
  EXPECT_EQ(keep_busy(1.005), fallen.prefill);
  EXPECT_GT(keep_busy(1.3), fallen.prefill);
}

TEST_F(Advising, CountsTheWorkOfPromptsThatWaitedLongBeforeTheyEnded) {
  // Short prompts keep one rank busy, and long ones, which the router has let wait, two more.
  settings.targets.first_token = 10;
  survey = survey_of({2, 1});
  for (int second = 0; second < 900; ++second) {
    for (int i = 0; i < 16; ++i, now += 62500us) advisor.note(request_of(sent++, 1, now));
    if (second < 300) continue;
    Served starved = request_of(sent++, 40, now - 300s);
    starved.end = now;
    advisor.note(starved);
  }
  EXPECT_GE(review().desired.prefill, 3);
}

TEST_F(Advising, SizesWorkersThatDoBoth) {
  survey = survey_of({.both = 2});
  const Advice advice = run(8, 1);
  EXPECT_EQ(one_of_each(advice.desired), (Counts{.both = 1}));
  EXPECT_GE(advice.desired.both, 5);
  EXPECT_LE(advice.desired.both, 6);
}

TEST_F(Advising, KeepsTheWorkersThatTheCacheNeeds) {
  // With hits, one rank has time to spare. But it would hold only a third of the conversations.
  owners = 120;
  survey = survey_of({8, 1});
  survey.roles.prefill.capacity_tokens = kTestBlock * 10 * 40;
  const Advice advice = run(8, 12);
  EXPECT_GE(advice.desired.prefill, 3);
  EXPECT_LE(advice.desired.prefill, 5);
  EXPECT_GT(advice.at_current->hit_rate, 0.95);

  // One rank could now hold them all, but not compute half of them again in time.
  survey.roles.prefill.capacity_tokens = 1'000'000;
  EXPECT_EQ(run(8, 8).desired.prefill, 2);
}

TEST_F(Advising, ShrinksOnlyAfterAWhileAndNotWhileRealRequestsMiss) {
  survey = survey_of({8, 4});
  observed_first_token = 3;
  EXPECT_EQ(run(1, 6).desired, (Counts{8, 4}));
  observed_first_token = 0.5;
  EXPECT_EQ(run(1, 2).desired, (Counts{8, 4}));
  EXPECT_EQ(run(1, 10).desired, (Counts{1, 1}));
}

TEST_F(Advising, SaysWhyNoFleetMeetsTheTargetsAndStillServesTheLoad) {
  settings.targets.first_token = 0.1;
  const Advice advice = run(8, 1);
  EXPECT_EQ(advice.basis, Basis::unreachable);
  EXPECT_TRUE(advice.explanation.contains("100 % of requests would miss first_token"))
      << advice.explanation;
  EXPECT_EQ(advice.desired, (Counts{5, 1}));
}

TEST_F(Advising, DoesNotRunAwayFromAFleetThatDoesNotFollow) {
  survey.prefill_speed->per_token *= 3;
  const Advice advice = run(16, 3);  // 25 ranks' worth
  EXPECT_EQ(advice.basis, Basis::unreachable);
  EXPECT_EQ(advice.desired.prefill, 10);
}

TEST_F(Advising, GoesDownToOneWithNoTrafficAndHoldsWithNoWorkers) {
  survey = survey_of({4, 2});
  review();
  survey = {};
  now += 1h;
  EXPECT_EQ(review().basis, Basis::no_workers);
  EXPECT_EQ(review().desired, (Counts{4, 2}));

  survey = survey_of({4, 2});
  for (int minute = 0; minute < 10; ++minute, now += 1min) EXPECT_GE(review().desired.decode, 1);
  EXPECT_EQ(review().basis, Basis::no_traffic);
  EXPECT_EQ(review().desired, (Counts{1, 1}));
}

TEST_F(Advising, AmongSeveralRoutersAsksOnlyForItsOwnPart) {
  settings.has_other_routers = true;
  survey = survey_of({20, 8});
  EXPECT_EQ(review().desired, Counts());
  EXPECT_EQ(run(2, 1).desired, (Counts{2, 1}));
}

// Conversations whose requests are in time only with a hit.
class Conversing : public testing::Test {
 protected:
  // Each user sends a request a minute.
  void converse(int users, int minutes) {
    for (int i = 0; i < users * minutes; ++i) {
      Served request = request_of(i % users, 10, now += Duration(1min) / users);
      request.cached_tokens = 10 * kTestBlock;
      window.add(request);
    }
  }
  Workload workload() const {
    return {window, scenario_like(survey, window, {.first_token = 0.3}), now, 0s};
  }

  routing::Survey survey = survey_of({8, 1});
  Window window;
  TimePoint now;
};

TEST_F(Conversing, AReplayCountsTheMissesThatFollowARemoval) {
  converse(200, 15);
  EXPECT_TRUE(workload().replay({3, 1}, 1).passes);
  EXPECT_TRUE(workload().replay({7, 1}, 1, {8, 1}).passes);
  EXPECT_FALSE(workload().replay({3, 1}, 1, {8, 1}).passes);
}

TEST_F(Conversing, AReplayNeedsNoCacheForThoseThatHaveEnded) {
  survey.roles.prefill.capacity_tokens = kTestBlock * 10 * 40;
  converse(180, 20);
  EXPECT_FALSE(workload().replay({2, 1}, 1).passes);
  converse(30, 10);
  EXPECT_TRUE(workload().replay({2, 1}, 1).passes);
}

TEST(Window, IsBoundedAndJoinsTheBlocksOfLongPrompts) {
  Window window;
  for (std::size_t i = 0; i < 100; ++i) window.add(request_of(i, 1000, TimePoint(i * 1s)));
  EXPECT_EQ(window.entries().back().blocks.size(), 125);
  for (std::size_t i = 0; i < Window::kMaxRequests; ++i)
    window.add(request_of(i, 1, TimePoint(200s)));
  EXPECT_EQ(window.entries().size(), Window::kMaxRequests);
  EXPECT_EQ(window.since(), TimePoint(99s));
  window.expire(TimePoint(201s + Window::kSpan));
  EXPECT_TRUE(window.entries().empty());
}

TEST(Forecast, LooksAheadOnARiseButNotOnAFall) {
  const auto forecast = [](double first_rate, double last_rate) {
    std::vector<double> arrivals{0};
    while (arrivals.back() < 600)
      arrivals.push_back(arrivals.back() +
                         1 / std::lerp(first_rate, last_rate, arrivals.back() / 600));
    return forecast_rate(arrivals, 600, 150);
  };
  EXPECT_NEAR(forecast(10, 10), 10, 0.1);
  EXPECT_NEAR(forecast(10, 30), 35, 1.5);
  EXPECT_NEAR(forecast(30, 10), 11, 0.5);
}

TEST(Stabilizer, RisesAtOnceAndDoesNotFollowNoise) {
  Stabilizer stabilizer;
  TimePoint now;
  stabilizer.reset({4, 1}, now);
  for (int review = 0; review < 40; ++review) {
    stabilizer.propose({review % 3 == 0 ? 6U : 4U, 1}, now += 30s);
    ASSERT_EQ(stabilizer.counts(), (Counts{6, 1}));
  }
  stabilizer.propose({7, 1}, now += 30s);
  const TimePoint risen = now;
  while (stabilizer.counts().prefill == 7) stabilizer.propose({1, 1}, now += 30s);
  EXPECT_EQ(now - risen, Stabilizer::kHold);
  EXPECT_EQ(stabilizer.counts(), (Counts{4, 1}));
}

TEST(Sizer, AdvisesFromItsOwnThread) {
  std::atomic<bool> is_up = false;
  Sizer sizer("m", {{.first_token = 2}},
              [&] { return is_up ? survey_of({2, 1}) : routing::Survey(); });
  const auto wait_for = [&](Basis basis) {
    while (sizer.advice().basis != basis) std::this_thread::sleep_for(5ms);
  };
  wait_for(Basis::no_workers);
  const TimePoint start = Clock::now() - 60s;
  for (std::size_t i = 0; i < 480; ++i) sizer.note(request_of(i, 10, start + i * 125ms));
  is_up = true;
  wait_for(Basis::replay);
  EXPECT_GT(sizer.advice().desired.prefill, 2);

  sizer.set_settings({});
  EXPECT_EQ(sizer.advice().desired, Counts());
}

}  // namespace
}  // namespace baton::sizing
