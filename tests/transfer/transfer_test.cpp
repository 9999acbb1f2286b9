#include "baton/transfer/transfer.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <thread>

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/socket.h>

#include "link.h"
#include "plan.h"

namespace baton::kv {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kPageTokens = 16;
constexpr std::size_t kPages = 1200;
constexpr std::size_t kRowBytes = 24;
constexpr std::size_t kOpaqueBytes = 5000;
constexpr std::byte kPoison{0xee};

// A pool with a component of rows and an opaque one.
struct Cache {
  std::vector<std::byte> rows = std::vector(kPages * kPageTokens * kRowBytes, kPoison);
  std::vector<std::byte> opaque = std::vector(kPages * kOpaqueBytes, kPoison);
  Pool pool{"model",
            kPageTokens,
            kPages,
            {{"kv", rows.data(), kPageTokens* kRowBytes, kRowBytes},
             {"indexer", opaque.data(), kOpaqueBytes, 0}}};

  void poison() {
    std::ranges::fill(rows, kPoison);
    std::ranges::fill(opaque, kPoison);
  }
  bool untouched() const { return rows == Cache().rows && opaque == Cache().opaque; }
};

Phase wait_while(const Transfer& transfer, std::initializer_list<Phase> phases) {
  const auto deadline = Clock::now() + 20s;
  while (std::ranges::count(phases, transfer.phase()) > 0 && Clock::now() < deadline) {
    std::this_thread::sleep_for(200us);
  }
  return transfer.phase();
}

// "ok", or the cause of the failure.
std::string outcome(const Transfer& transfer) {
  const Phase phase = wait_while(transfer, {Phase::waiting, Phase::matched});
  if (phase == Phase::succeeded) return "ok";
  return phase == Phase::failed ? transfer.error() : "it hangs";
}

class Transfers : public testing::Test {
 protected:
  Transfers() {
    for (auto* bytes : {&source.rows, &source.opaque}) {
      for (std::size_t i = 0; i < bytes->size(); ++i) (*bytes)[i] = std::byte(i % 233);
    }
  }

  Manifest manifest(std::size_t tokens) {
    return {.room = ++room, .token_count = tokens, .token_digest = 7};
  }
  Peer peer() const { return {"127.0.0.1", sender->port()}; }

  std::vector<PageId> shuffled_pages(std::size_t tokens) {
    std::vector<PageId> pages(kPages);
    std::iota(pages.begin(), pages.end(), 0);
    std::ranges::shuffle(pages, random);
    pages.resize(source.pool.pages_for(tokens));
    return pages;
  }

  Transfer offer_all(const Manifest& what, std::vector<PageId> pages) {
    Transfer transfer = sender->offer(source.pool, what, {});
    transfer.set_pages(std::move(pages));
    transfer.mark_ready(what.token_count);
    transfer.seal("first token");
    return transfer;
  }

  Transfer expect(const Manifest& what) {
    return receiver.expect(peer(), target.pool, what, shuffled_pages(what.token_count), {});
  }

  // Moves a prompt, and compares the whole pool with one that is filled token by token.
  void move_and_check(std::size_t tokens, std::size_t first_token = 0) {
    target.poison();
    Manifest what = manifest(tokens);
    const auto from = shuffled_pages(tokens);
    const auto to = shuffled_pages(tokens - first_token);
    const Transfer sent = offer_all(what, from);
    what.first_token = first_token;
    const Transfer received = receiver.expect(peer(), target.pool, what, to, {});
    ASSERT_EQ(outcome(received), "ok");
    ASSERT_EQ(outcome(sent), "ok");
    EXPECT_EQ(received.metadata(), "first token");

    Cache wanted;
    for (std::size_t token = first_token; token < tokens; ++token) {
      const std::size_t a = from[token / kPageTokens];
      const std::size_t b = to[(token - first_token) / kPageTokens];
      const std::size_t row = token % kPageTokens;
      std::copy_n(&source.rows[(a * kPageTokens + row) * kRowBytes], kRowBytes,
                  &wanted.rows[(b * kPageTokens + row) * kRowBytes]);
      std::copy_n(&source.opaque[a * kOpaqueBytes], kOpaqueBytes, &wanted.opaque[b * kOpaqueBytes]);
    }
    EXPECT_TRUE(target.rows == wanted.rows && target.opaque == wanted.opaque)
        << tokens << " tokens";
  }

  Cache source;
  Cache target;
  std::mt19937 random{1};
  std::uint64_t room = 0;
  std::optional<Sender> sender{std::in_place, Peer{"127.0.0.1", 0}, 30s};
  Receiver receiver{30s};
};

TEST_F(Transfers, EveryValidByteArrivesAndNoOtherIsWritten) {
  for (const std::size_t tokens : {1, 15, 16, 17, 100, 19'001}) move_and_check(tokens);
}

TEST_F(Transfers, SkipsAPrefixThatTheReceiverHolds) {
  move_and_check(100, 48);
  move_and_check(32, 32);
}

TEST_F(Transfers, SucceedsOnlyAfterTheSeal) {
  const Manifest what = manifest(40);
  const Transfer received = expect(what);
  Transfer sent = sender->offer(source.pool, what, {});
  ASSERT_EQ(wait_while(sent, {Phase::waiting}), Phase::matched);
  sent.set_pages(shuffled_pages(40));
  sent.mark_ready(20);
  sent.mark_ready(40);
  std::this_thread::sleep_for(50ms);
  EXPECT_EQ(received.phase(), Phase::waiting);
  sent.seal("");
  EXPECT_EQ(outcome(received), "ok");
}

TEST_F(Transfers, ADisagreementFailsBothSidesWithBothNumbersBeforeAByteMoves) {
  Manifest what = manifest(19'000);
  const Transfer sent = offer_all(what, shuffled_pages(19'000));
  what.token_count = 1;
  const std::string cause = "the prompt's length differs: prefill has 19000, decode has 1";
  EXPECT_EQ(outcome(expect(what)), "the peer gave up: " + cause);
  EXPECT_EQ(outcome(sent), cause);
  EXPECT_TRUE(target.untouched());
  move_and_check(20);
}

TEST_F(Transfers, AnotherModelIsRefusedByName) {
  target.pool.model = "other";
  const Manifest what = manifest(5);
  const Transfer sent = offer_all(what, {0});
  EXPECT_TRUE(
      outcome(expect(what)).ends_with("the model differs: prefill has model, decode has other"));
}

TEST_F(Transfers, ABadPageListIsRefusedAndTheSenderIsTold) {
  const std::vector<std::pair<std::vector<PageId>, std::string>> cases{
      {{1}, "20 tokens need 2 pages, but 1 were given"},
      {{1, 1200}, "page 1200 is outside the pool of 1200"},
      {{3, 3}, "page 3 is listed twice"}};
  for (const auto& [pages, cause] : cases) {
    const Manifest what = manifest(20);
    EXPECT_EQ(outcome(receiver.expect(peer(), target.pool, what, pages, {})), cause);
    EXPECT_EQ(outcome(offer_all(what, {0, 1})), "the peer gave up: " + cause);
  }
}

TEST_F(Transfers, ASendersRefusalReachesALateReceiver) {
  const Manifest what = manifest(5);
  sender->refuse(what.room, "too long");
  EXPECT_EQ(outcome(expect(what)), "the peer gave up: too long");
}

TEST_F(Transfers, ARoomServesOneOfferAndOneReceiver) {
  const Manifest what = manifest(5);
  const Transfer first = sender->offer(source.pool, what, {});
  const Transfer received = expect(what);
  ASSERT_EQ(wait_while(first, {Phase::waiting}), Phase::matched);
  EXPECT_EQ(outcome(offer_all(what, {0})), "room 1 has been used already");
  EXPECT_TRUE(outcome(expect(what)).ends_with("room 1 has been used already"));
  EXPECT_EQ(first.phase(), Phase::matched);
}

TEST_F(Transfers, NothingIsWrittenAfterTheReceiverLetsGo) {
  for (int round = 0; round < 20; ++round) {
    const Manifest what = manifest(19'000);
    const Transfer sent = offer_all(what, shuffled_pages(19'000));
    {
      const Transfer received = expect(what);
      wait_while(sent, {Phase::waiting});
      std::this_thread::sleep_for(round * 100us);
    }
    target.poison();
    EXPECT_NE(outcome(sent), "it hangs");
    ASSERT_TRUE(target.untouched());
  }
}

TEST_F(Transfers, PagesThatTheSenderReusedAreNeverCalledSuccess) {
  const Cache original = source;
  for (int round = 0; round < 20; ++round) {
    std::ranges::copy(original.opaque, source.opaque.begin());
    const Manifest what = manifest(kPages * kPageTokens);
    const auto pages = shuffled_pages(what.token_count);
    const Transfer received = receiver.expect(peer(), target.pool, what, pages, {});
    {
      const Transfer sent = offer_all(what, pages);
      std::this_thread::sleep_for(round * 300us);
    }
    source.poison();
    const std::string result = outcome(received);
    EXPECT_NE(result, "it hangs");
    ASSERT_TRUE(result != "ok" || target.opaque == original.opaque);
  }
}

TEST_F(Transfers, ASendersDeathFailsItsTransfersAndItsSuccessorIsReached) {
  move_and_check(20);
  const Peer address = peer();
  const Transfer orphan = expect(manifest(5));
  sender.reset();
  EXPECT_EQ(wait_while(orphan, {Phase::waiting}), Phase::failed);
  sender.emplace(address, 30s);
  move_and_check(20);
}

TEST_F(Transfers, EachSideGivesUpOnAPeerThatNeverComes) {
  Receiver impatient(50ms);
  EXPECT_EQ(outcome(impatient.expect(peer(), target.pool, manifest(5), {0}, {})),
            "the peer was silent for 50 ms");
  sender.emplace(Peer{"127.0.0.1", 0}, 50ms);
  EXPECT_EQ(outcome(offer_all(manifest(5), {0})), "no decode worker asked for it in time");
}

// Plays a sender that answers an Expect for 20 tokens with one wrong message.
class FaultySender : public Transfers {
 protected:
  std::string outcome_of(const std::function<Message(AttemptId)>& answer) {
    const Descriptor listener = listen_on({"127.0.0.1", 0});
    const Transfer received =
        receiver.expect({"127.0.0.1", local_port(listener)}, target.pool, manifest(20), {0, 1}, {});
    pollfd incoming{listener.get(), POLLIN, 0};
    poll(&incoming, 1, 10'000);
    const Signal never;
    Link link(Descriptor(accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK), "accept"), never,
              10s);
    link.exchange_hellos();
    link.send(answer(link.receive_as<Expect>().id), {{source.opaque.data(), 1000}});
    return outcome(received);
  }
};

TEST_F(FaultySender, CannotMakeTheReceiverWriteOrSucceed) {
  const std::string off_plan = "the peer sent pages that are not the next ones in the plan";
  EXPECT_EQ(outcome_of([](AttemptId id) { return Data{id, 2, 0, 1, 384}; }), off_plan);
  EXPECT_EQ(outcome_of([](AttemptId id) { return Data{id, 0, 1, 1, 96}; }), off_plan);
  EXPECT_EQ(outcome_of([](AttemptId id) { return Data{id, 0, 0, ~0ULL, 480}; }), off_plan);
  EXPECT_EQ(outcome_of([](AttemptId id) { return Data{id, 0, 0, 2, 768}; }),
            "the peer sent 768 bytes for pages of 480");
  EXPECT_EQ(outcome_of([](AttemptId id) { return Data{{id.epoch + 1, id.serial}, 0, 0, 2, 480}; }),
            "the peer sent pages of another transfer");
  EXPECT_EQ(outcome_of([](AttemptId id) { return Seal{id, ""}; }),
            "the peer sealed kv after 0 of 2 pages");
  EXPECT_TRUE(target.untouched());
}

TEST(Messages, EveryTruncationIsAnError) {
  const std::string bytes = encode(Expect{.model = "m", .components = "kv"}).substr(4);
  EXPECT_EQ(std::get<Expect>(decode(bytes)).components, "kv");
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROW(decode(std::string_view(bytes).substr(0, size)), TransferError);
  }
}

}  // namespace
}  // namespace baton::kv
