#include <future>
#include <list>

#include <gtest/gtest.h>

#include "baton/net/blocking.h"
#include "baton/net/fair_pool.h"
#include "baton/net/gate.h"

namespace baton::net {
namespace {

using namespace std::chrono_literals;

constexpr TenantShare kLight{.id = 1, .weight = 1, .fraction = 0.25};
constexpr TenantShare kHeavy{.id = 2, .weight = 3, .fraction = 0.75};

// Claims at a gate, each of which holds its slot until it is told to leave.
class Claims {
 public:
  explicit Claims(FairLimit slots, Gate::Limit kind = Gate::Limit::hard) : gate_(slots, kind) {}
  Claims(const Claims&) = delete;
  Claims& operator=(const Claims&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): it throws only if memory has run out.
  ~Claims() {
    run([this] {
      for (Gate::Pass& pass : passes_) pass.give_up();
    });
    tasks_.join();
    loop_.call([this] { passes_.clear(); });
  }

  // Returns how many of them got in at once.
  std::size_t add(std::size_t count, const TenantShare& tenant, bool is_bulk = false) {
    const std::size_t before = holders_.size();
    run([&] {
      while (count-- > 0)
        loop_.spawn(tasks_.hold(),
                    enter(passes_.emplace_back(gate_, tenant, is_bulk), {tenant.id, is_bulk}));
    });
    return holders_.size() - before;
  }

  // The oldest holder leaves. Returns the tenant and the kind of the newest.
  std::pair<std::uint64_t, bool> turn_over() {
    run([this] {
      holders_.front().first->leave();
      holders_.pop_front();
    });
    return holders_.back().second;
  }

 private:
  Task<> enter(Gate::Pass& pass, std::pair<std::uint64_t, bool> who) {
    if (co_await pass.enter(TimePoint::max())) holders_.emplace_back(&pass, who);
  }

  // With the few rounds of the loop in which what follows from it happens.
  void run(Job job) {
    loop_.call(std::move(job));
    for (int round = 0; round < 4; ++round) loop_.call([] {});
  }

  TaskGroup tasks_;
  Gate gate_;
  std::list<Gate::Pass> passes_;
  std::deque<std::pair<Gate::Pass*, std::pair<std::uint64_t, bool>>> holders_;
  EventLoop loop_{"gate"};
};

TEST(Gate, SlotsFollowTheWeightsOnceBothTenantsWait) {
  for (const std::size_t slots : {1, 8}) {
    Claims claims(FairLimit::of(slots));
    EXPECT_EQ(claims.add(300, kLight), slots);
    claims.add(300, kHeavy);
    int heavy = 0;
    for (int turn = 0; turn < 200; ++turn) heavy += claims.turn_over().first == kHeavy.id ? 1 : 0;
    EXPECT_NEAR(heavy, 150, 3) << slots;
  }
}

TEST(Gate, AFloodOfBulkLeavesSlotsForItsOwnTenantsSmallClaimAndForAnotherTenant) {
  Claims claims(FairLimit::of(160));
  EXPECT_EQ(claims.add(200, kLight, /*is_bulk=*/true), 156U);
  EXPECT_EQ(claims.add(5, kLight), 2U);
  EXPECT_EQ(claims.add(5, kHeavy), 2U);
}

TEST(Gate, WithNoReserveASmallClaimIsStillNotLeftBehindAFlood) {
  Claims claims(FairLimit::of(4));
  claims.add(100, {}, /*is_bulk=*/true);
  claims.add(1, {});
  EXPECT_FALSE(claims.turn_over().second);
  EXPECT_TRUE(claims.turn_over().second);
}

TEST(Gate, ASoftLimitHoldsBackOnlyWhatIsPastAShare) {
  Claims shared(FairLimit::of(80), Gate::Limit::soft);
  EXPECT_EQ(shared.add(100, kLight), 79U);
  EXPECT_EQ(shared.add(100, kHeavy), 60U);

  Claims alone(FairLimit::of(80), Gate::Limit::soft);
  EXPECT_EQ(alone.add(100, {}), 100U);
  EXPECT_EQ(alone.add(100, {}, /*is_bulk=*/true), 40U);
}

TEST(FairPool, AnotherTenantsJobDoesNotWaitForThoseThatFillEveryThread) {
  std::promise<void> release;
  std::promise<void> served;
  FairPool pool("pool", {.threads = 2, .spare_threads = 1});
  const std::shared_future<void> released = release.get_future();
  for (int job = 0; job < 10; ++job) pool.post(kHeavy, [released] { released.wait(); });
  EXPECT_EQ(pool.queued(), 8U);
  pool.post(kLight, [&served] { served.set_value(); });
  EXPECT_EQ(served.get_future().wait_for(30s), std::future_status::ready);
  release.set_value();
}

TEST(FairPool, AHelperGetsOnlyAnIdleThreadAndNeverASpareOne) {
  std::promise<void> release;
  FairPool pool("pool", {.threads = 2, .spare_threads = 1});
  const auto hold = [released = release.get_future().share()] { released.wait(); };
  pool.post(kHeavy, hold);
  EXPECT_TRUE(pool.post_if_idle(kHeavy, hold));
  EXPECT_FALSE(pool.post_if_idle(kLight, hold));
  release.set_value();
}

TEST(FairClock, TurnsFollowWeightsByTheirCostAndIdleTimeIsNotSavedUp) {
  FairClock clock;
  const auto serve = [&](const TenantShare& tenant, double cost) {
    clock.start(tenant.id);
    clock.charge(tenant, cost);
    return cost;
  };
  for (int turn = 0; turn < 1000; ++turn) serve(kLight, 5);
  double light = 0;
  double heavy = 0;
  for (int turn = 0; turn < 1000; ++turn) {
    if (clock.turn_of(kLight.id) < clock.turn_of(kHeavy.id)) {
      light += serve(kLight, 5);
    } else {
      heavy += serve(kHeavy, 2);
    }
  }
  EXPECT_NEAR(heavy / light, 3, 0.05);
}

TEST(Threads, AJobThatThrowsEndsNeitherAPoolNorALoop) {
  const auto throws = [] { throw std::runtime_error("on purpose"); };
  std::promise<void> pool_lives;
  ThreadPool pool("pool", 1);
  pool.post(throws);
  pool.post([&] { pool_lives.set_value(); });
  EXPECT_EQ(pool_lives.get_future().wait_for(30s), std::future_status::ready);

  bool loop_lives = false;
  EventLoop loop("loop");
  loop.post(throws);
  loop.call([&] { loop_lives = true; });
  EXPECT_TRUE(loop_lives);
}

TEST(Turns, TenantsShareABusyLoopByWeightAndOtherJobsGetIn) {
  EventLoop loop("test");
  TaskGroup tasks;
  std::map<std::uint64_t, Duration> had;
  bool is_over = false;
  const auto stream = [](TenantShare tenant, Duration& time, const bool& ends) -> Task<> {
    while (!ends) {
      co_await EventLoop::Turn(tenant);
      const TimePoint began = Clock::now();
      std::this_thread::sleep_for(100us);
      time += Clock::now() - began;
    }
  };
  loop.call([&] {
    for (int i = 0; i < 200; ++i) loop.spawn(tasks.hold(), stream(kLight, had[kLight.id], is_over));
    for (int i = 0; i < 2; ++i) loop.spawn(tasks.hold(), stream(kHeavy, had[kHeavy.id], is_over));
  });
  for (int round = 0; round < 300; ++round) loop.call([] {});
  loop.call([&] {
    is_over = true;
    EXPECT_NEAR(to_seconds(had[kHeavy.id]) / to_seconds(had[kLight.id]), 3, 0.6);
  });
  tasks.join();
}

TEST(TaskGroup, RefusesNewWorkAndWaitsForTheOld) {
  EventLoop loop("test");
  TaskGroup tasks;
  Wakeup go;
  std::vector<int> ended;
  const auto work = [](int number, Wakeup* wait, std::vector<int>& list) -> Task<> {
    if (wait != nullptr) co_await wait->wait();
    list.push_back(number);
  };
  TaskGroup::Hold begun = tasks.hold();
  loop.spawn(tasks.hold(), work(1, &go, ended));
  tasks.close([&] { ended.push_back(0); });
  loop.spawn(tasks.hold(), work(2, nullptr, ended));
  loop.spawn(std::move(begun), work(3, nullptr, ended));
  loop.post([&] { go.notify(); });
  tasks.join();
  EXPECT_EQ(ended, (std::vector{3, 1, 0}));
}

}  // namespace
}  // namespace baton::net
