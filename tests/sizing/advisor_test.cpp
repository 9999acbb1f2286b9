#include "advisor.h"

#include <thread>

#include <gtest/gtest.h>

#include "forecast.h"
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

  survey.roles.prefill.capacity_tokens = 1'000'000;
  EXPECT_EQ(run(8, 8).desired.prefill, 1);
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
  EXPECT_NEAR(forecast(30, 10), 12, 0.5);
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
  EXPECT_EQ(now - risen, Stabilizer::kHoldAfterRise);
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
