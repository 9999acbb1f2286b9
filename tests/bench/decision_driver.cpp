// Times whole routing decisions: eligibility, lookup, the choice of both ranks, the explanation and
// the booking. It prints one line of JSON for each size of fleet and of prompt.
//
// The fleet has that many prefill ranks and as many decode ranks, 8 to a worker. Every rank holds a
// shared head and two conversations. Half of the requests continue one and half are new. Half of
// the prefill ranks are busy, and each decode rank runs two requests.

#include <algorithm>
#include <deque>
#include <numeric>
#include <random>

#include "baton/routing/router.h"

namespace baton::routing {
namespace {

constexpr std::size_t kBlock = 16;
constexpr std::size_t kRanksPerWorker = 8;
constexpr std::size_t kHeadTokens = 1024;
constexpr std::size_t kTurnTokens = 512;
constexpr std::size_t kDecisions = 3000;

// Conversations differ after the head, and their turns in the last tokens.
void write_prompt(std::vector<TokenId>& tokens, std::size_t conversation, std::size_t turn) {
  tokens[kHeadTokens] = static_cast<TokenId>(conversation);
  tokens[tokens.size() - kTurnTokens] = static_cast<TokenId>(turn);
}

void fill_caches(Router& router, std::size_t ranks, std::vector<TokenId>& tokens) {
  for (std::size_t conversation = 0; conversation < 2 * ranks; ++conversation) {
    write_prompt(tokens, conversation, 0);
    const PromptBlocks prompt(tokens, "", std::array{kBlock});
    BlocksStored stored;
    for (std::span<const TokenId> rest = tokens; const BlockHash hash : prompt.hashes(kBlock)) {
      stored.blocks.push_back({hash, content_hash(rest.first(kBlock))});
      rest = rest.subspan(kBlock);
    }
    const std::size_t rank = conversation % ranks;
    router.apply(rank / kRanksPerWorker, rank % kRanksPerWorker,
                 std::array<KvEvent, 1>{std::move(stored)});
  }
}

double median_microseconds(std::vector<Duration> times) {
  std::ranges::sort(times);
  return to_seconds(times[times.size() / 2]) * 1e6;
}

void measure(std::size_t ranks, std::size_t prompt_tokens) {
  const std::size_t workers = ranks / kRanksPerWorker;
  Router router({.hold = false}, 2 * workers);
  for (WorkerId worker = 0; worker < 2 * workers; ++worker) {
    const bool prefills = worker < workers;
    router.set_up(worker, {.role = prefills ? Role::prefill : Role::decode,
                           .ranks = kRanksPerWorker,
                           .block_size = prefills ? std::optional(kBlock) : std::nullopt,
                           .max_prompt_tokens = 1 << 20,
                           .context_tokens = 1 << 20,
                           .capacity_tokens = 1'500'000});
  }
  std::vector<TokenId> tokens(prompt_tokens);
  std::iota(tokens.begin(), tokens.end(), 0);
  fill_caches(router, ranks, tokens);

  std::mt19937_64 random(1);
  std::deque<Decision> running;
  std::vector<Duration> hashing;
  std::vector<Duration> deciding;
  TimePoint now;
  for (RequestId id = 1; id <= 2 * ranks + kDecisions; ++id) {
    write_prompt(tokens, id % 2 == 0 ? random() % (2 * ranks) : 2 * ranks + id, id);
    const TimePoint start = Clock::now();
    const auto prompt = std::make_shared<PromptBlocks>(tokens, "", std::array{kBlock});
    const TimePoint hashed = Clock::now();
    router.submit(id, {prompt}, now);
    running.push_back(value_or_throw(std::move(router.advance(now).at(0).decision)));
    if (id > 2 * ranks) {
      deciding.push_back(Clock::now() - hashed);
      hashing.push_back(hashed - start);
    }

    now += from_seconds(static_cast<double>(prompt_tokens) / 12'000 / static_cast<double>(ranks));
    if (running.size() > ranks / 2) {
      Decision& done = running[running.size() - 1 - ranks / 2];
      done.prefill_booking.complete(now, std::nullopt);
      // An event with no blocks keeps the rank from seeming silent, and the caches as they are.
      router.apply(done.route.prefill.worker, done.route.prefill.rank.value_or(0),
                   std::array<KvEvent, 1>{BlocksStored{}});
    }
    if (running.size() > 2 * ranks) running.pop_front();
  }
  fmt::print(R"({{"ranks":{},"prompt_tokens":{},"hashing_us":{:.2f},"deciding_us":{:.2f}}})"
             "\n",
             ranks, prompt_tokens, median_microseconds(hashing), median_microseconds(deciding));
}

}  // namespace
}  // namespace baton::routing

int main() {
  for (const std::size_t prompt_tokens : {12'288, 131'072}) {
    for (const std::size_t ranks : {64, 1024}) baton::routing::measure(ranks, prompt_tokens);
  }
}
