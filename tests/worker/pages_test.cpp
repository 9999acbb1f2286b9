#include <algorithm>
#include <deque>
#include <random>
#include <set>

#include <gtest/gtest.h>

#include "page_budget.h"
#include "page_pool.h"

namespace baton::worker {
namespace {

using Tokens = std::vector<TokenId>;

constexpr std::size_t kPage = 4;

// Runs a request from start to end, and returns how many of its tokens were cached.
std::size_t serve(PagePool& pool, const Tokens& tokens, const std::string& salt = "") {
  PageTable table(pool, salt);
  const std::size_t hit = table.reuse_prefix(tokens);
  table.grow_to((tokens.size() + kPage - 1) / kPage);
  table.publish(tokens);
  return hit;
}

TEST(PagePool, CachesWholePagesUnderTheirSalt) {
  PagePool pool(16, kPage);
  const Tokens tokens{1, 2, 3, 4, 5, 6, 7, 8, 9};
  EXPECT_EQ(serve(pool, tokens, "a"), 0U);
  EXPECT_EQ(serve(pool, tokens, "a"), 8U);
  EXPECT_EQ(serve(pool, {1, 2, 3, 4, 0, 6, 7, 8}, "a"), 4U);
  EXPECT_EQ(serve(pool, tokens, "b"), 0U);
  EXPECT_EQ(serve(pool, tokens), 0U);
}

TEST(PagePool, SaltedHashesAreSglangs) {
  PagePool pool(2, kPage);
  serve(pool, {1, 2, 3, 4, 5, 6, 7, 8}, "tenant-a");
  EXPECT_EQ(std::get<PagesStored>(pool.take_events().at(0)).hashes,
            (std::vector<std::uint64_t>{3718046898735569995, 3308615664605479373}));
}

TEST(PagePool, EvictsTheEndOfTheLeastRecentlyUsedPrompt) {
  PagePool pool(4, kPage);
  const Tokens first(8, 1);
  const Tokens second(8, 2);
  serve(pool, first);
  serve(pool, second);
  serve(pool, first);
  serve(pool, Tokens(4, 3));
  EXPECT_EQ(serve(pool, first), 8U);
  EXPECT_EQ(serve(pool, second), 4U);
}

// What a subscriber makes of the events.
void follow(const std::vector<CacheEvent>& events, std::set<std::uint64_t>& known) {
  for (const CacheEvent& event : events) {
    if (const auto* stored = std::get_if<PagesStored>(&event)) {
      ASSERT_TRUE(!stored->parent || known.contains(*stored->parent));
      for (const auto hash : stored->hashes) ASSERT_TRUE(known.insert(hash).second);
    } else {
      for (const auto hash : std::get<PagesRemoved>(event).hashes) ASSERT_EQ(known.erase(hash), 1U);
    }
  }
}

TEST(PagePool, OverlappingRequestsLeakNothingAndEventsTellTheTruth) {
  struct Running {
    Running(PagePool& pool, Tokens prompt) : tokens(std::move(prompt)), table(pool, "") {}
    Tokens tokens;
    PageTable table;
  };

  std::mt19937 random(1);
  PagePool pool(20, kPage);
  std::set<std::uint64_t> known;
  std::deque<Running> running;
  for (int step = 0; step < 3000; ++step) {
    if (running.size() == 4) running.pop_front();
    Tokens tokens(random() % (5 * kPage + 1));
    for (TokenId& token : tokens) token = random() % 8 == 0 ? 1 : 0;
    Running& added = running.emplace_back(pool, tokens);
    added.table.reuse_prefix(tokens);
    added.table.grow_to((tokens.size() + kPage - 1) / kPage);
    Running& other = running[random() % running.size()];
    other.table.publish(std::span(other.tokens).first(random() % (other.tokens.size() + 1)));
    ASSERT_NO_FATAL_FAILURE(follow(pool.take_events(), known));
  }
  running.clear();
  const PageCounts counts = pool.counts();
  EXPECT_EQ(counts.used, 0U);
  EXPECT_EQ(counts.free + counts.cached, 20U);
  EXPECT_EQ(counts.cached, known.size());
}

TEST(PageBudget, SharesPagesOnlyWhileEveryoneCanFinish) {
  PageBudget budget(10);
  std::optional<PageBudget::Claim> first(std::in_place, budget, 8);
  PageBudget::Claim second(budget, 8);
  EXPECT_TRUE(first->grow_to(3));
  EXPECT_TRUE(second.grow_to(2));
  EXPECT_FALSE(second.grow_to(3));
  EXPECT_TRUE(first->grow_to(8));
  first.reset();
  EXPECT_TRUE(second.grow_to(8));
}

TEST(PageBudget, NeverDeadlocks) {
  struct Job {
    Job(PageBudget& budget, std::size_t pages) : limit(pages), claim(budget, pages) {}
    std::size_t limit;
    PageBudget::Claim claim;
    std::size_t held = 0;
  };

  std::mt19937 random(2);
  PageBudget budget(40);
  std::list<Job> jobs;
  for (int i = 0; i < 100; ++i) jobs.emplace_back(budget, 1 + random() % 40);
  while (!jobs.empty()) {
    std::size_t grown = 0;
    std::size_t held = 0;
    for (Job& job : jobs) {
      const std::size_t step = job.claim.grow_to(job.held + 1) ? 1 : 0;
      grown += step;
      held += job.held += step;
    }
    ASSERT_GT(grown, 0U);
    ASSERT_LE(held, 40U);
    jobs.remove_if([](const Job& job) { return job.held == job.limit; });
  }
}

}  // namespace
}  // namespace baton::worker
