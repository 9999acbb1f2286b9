// How a transfer begins, is refused and ends, which is the same for all transports.

#include <semaphore>
#include <thread>

#include <gtest/gtest.h>

#include "support/ends.h"

namespace baton::kv::test {
namespace {

using namespace std::chrono_literals;

const std::string gave_up = "the peer gave up: ";

class Handoff : public testing::Test {
 protected:
  Transfers offer(std::uint64_t tokens) {
    return prefill.offer(*ends.sender, room, place(shape, 1, tokens));
  }
  Transfers offer_all(std::uint64_t tokens) {
    return prefill.offer_all(*ends.sender, room, place(shape, 1, tokens));
  }
  Transfers expect(std::uint64_t tokens) { return expect_at(place(shape, 1, tokens)); }
  Transfers expect_at(const Prompt& prompt) {
    return decode.expect(*ends.receiver, {ends.address()}, room, prompt);
  }

  const Shape shape{"deepseek-v3.2", 2, 1, 1, 16, 100};
  Group prefill{shape};
  Group decode{shape};
  Ends ends{"tcp"};
  std::uint64_t room = 1000;
};

TEST_F(Handoff, SucceedsOnlyAfterTheSeal) {
  const Transfers received = expect(40);
  Transfers sent = offer(40);
  await_match(sent);
  sent[0].mark_ready(40);
  EXPECT_FALSE(received[0].released(50ms));
  EXPECT_EQ(received[0].metadata(), "");
  sent[0].seal("first token");
  EXPECT_EQ(outcome(received), kOk);
  EXPECT_EQ(received[0].metadata(), "first token");
}

TEST_F(Handoff, AnotherLengthFailsBothSidesWithBothNumbersBeforeAByteMoves) {
  const Transfers sent = offer_all(1500);
  const std::string cause = "the prompt's length differs: prefill has 1500, decode has 1";
  EXPECT_EQ(outcome(expect(1)), gave_up + cause);
  EXPECT_EQ(outcome(sent), cause);
  EXPECT_EQ(decode.check_untouched(), kOk);
  EXPECT_EQ(ends.move(prefill, decode, 20), kOk);
}

TEST_F(Handoff, AnotherPromptOfTheSameLengthIsRefused) {
  const Transfers sent = offer_all(20);
  EXPECT_EQ(outcome(expect_at(place(shape, 2, 20))),
            gave_up + "the prompt's digest differs: prefill has 1, decode has 2");
}

TEST_F(Handoff, AnotherFormatIsRefusedByName) {
  EXPECT_EQ(ends.move({{"mla", 2, 1, 1, 16, 2}, {"mla-fp8", 2, 1, 1, 16, 2}, 20}),
            gave_up + "the cache's format differs: prefill has bf16 MLA, decode has fp8 MLA");
}

TEST_F(Handoff, ALayerThatNoPrefillRankHasIsRefusedByName) {
  EXPECT_EQ(ends.move({{"mla", 2, 1, 2, 16, 2}, {"mla", 3, 1, 1, 16, 2}, 20}),
            "prefill has 0 of the 1 heads that decode needs of \"latent\" of layer 2");
}

TEST_F(Handoff, ABadPageListIsRefusedAndTheSenderIsTold) {
  const std::vector<std::pair<std::vector<PageId>, std::string>> cases{
      {{1}, "20 tokens need 2 pages, but 1 were given"},
      {{1, 100}, "page 100 is outside the pool of 100"},
      {{3, 3}, "page 3 is listed twice"}};
  for (const auto& [pages, cause] : cases) {
    ++room;
    EXPECT_EQ(outcome(expect_at({1, 20, 0, pages})), cause);
    EXPECT_EQ(outcome(offer_all(20)), gave_up + cause);
    ++room;
    EXPECT_EQ(outcome(prefill.offer(*ends.sender, room, {1, 20, 0, pages})), cause);
    EXPECT_EQ(outcome(expect(20)), gave_up + cause);
  }
}

TEST_F(Handoff, APrefixMustBeWholePages) {
  EXPECT_EQ(outcome(expect_at({1, 20, 5, {0}})), "token 5 does not start a page of 16 tokens");
}

TEST_F(Handoff, StepsOutOfOrderFailTheOffer) {
  Transfers sent = offer(20);
  sent[0].mark_ready(10);
  sent[0].seal("");
  EXPECT_EQ(outcome(sent), "it was sealed with 10 of 20 tokens ready");
  ++room;
  Transfers second = offer(20);
  second[0].mark_ready(21);
  EXPECT_EQ(outcome(second), "the count of ready tokens is 21, and must be from 0 to 20");
}

TEST_F(Handoff, ARefusalReachesASideThatComesLater) {
  ends.sender->refuse(room, "too long");
  EXPECT_EQ(outcome(expect(5)), gave_up + "too long");
  ends.receiver->refuse(std::vector{ends.address()}, ++room, "too big");
  EXPECT_EQ(outcome(offer_all(5)), gave_up + "too big");
}

TEST_F(Handoff, ARoomServesOneOfferAndOneReceiver) {
  const Transfers first = offer(5);
  const Transfers received = expect(5);
  await_match(first);
  EXPECT_EQ(outcome(offer_all(5)), "room 1000 has been used already");
  EXPECT_EQ(outcome(expect(5)), gave_up + "room 1000 has been used already");
  EXPECT_EQ(first[0].phase(), Phase::matched);
}

TEST_F(Handoff, ARoomThatHasSucceededIsRefusedAtOnce) {
  const Transfers sent = offer_all(5);
  ASSERT_EQ(outcome(expect(5)), kOk);
  std::this_thread::sleep_for(150ms);  // for the sender to tidy up
  EXPECT_EQ(outcome(expect(5)), gave_up + "room 1000 has been used already");
  EXPECT_EQ(outcome(offer_all(5)), "room 1000 has been used already");
}

TEST_F(Handoff, OneDecodeRankThatFailsFailsTheWholeGroup) {
  const Shape pair{"gqa-nhd", 2, 2, 1, 16, 4};
  const Group from(pair);
  const Group to(pair);
  const Transfers sent = from.offer(*ends.sender, room, place(pair, 1, 20));
  Transfers received = to.expect(*ends.receiver, {ends.address()}, room, place(pair, 1, 20));
  await_match(sent);
  received[1].cancel("out of memory");
  EXPECT_NE(outcome(received).find("out of memory"), std::string::npos);
  for (const Transfer& offered : sent) {
    EXPECT_EQ(outcome({&offered, 1}), gave_up + "out of memory");
  }
}

TEST_F(Handoff, EachPrefillRankMayHaveItsOwnAddress) {
  const Shape stages{"deepseek-v3.2", 2, 1, 2, 16, 4};
  Group from(stages);
  const Prompt source = place(stages, 1, 40);
  const Prompt target = place(shape, 1, 40);
  from.write(source);
  Ends other("tcp");
  Transfers sent;
  sent.push_back(ends.sender->offer(from.pools()[0], {room, 40, 1}));
  sent.push_back(other.sender->offer(from.pools()[1], {room, 40, 1}));
  for (Transfer& offered : sent) offered.set_pages(source.pages);
  finish(sent, 40);
  EXPECT_EQ(outcome(decode.expect(*ends.receiver, {ends.address(), other.address()}, room, target)),
            kOk);
  EXPECT_EQ(decode.take(target), kOk);
}

TEST_F(Handoff, ASendersDeathFailsItsTransfersAndItsSuccessorIsReached) {
  ASSERT_EQ(ends.move(prefill, decode, 20), kOk);
  const Peer address = ends.address();
  const Transfers sent = offer(5);
  const Transfers orphan = expect(5);
  await_match(orphan);
  ASSERT_EQ(ends.move(prefill, decode, 20), kOk);
  ends.sender.reset();
  EXPECT_EQ(outcome(orphan), gave_up + "the worker is stopping");
  ends.sender.emplace(address, ends.options);
  EXPECT_EQ(ends.move(prefill, decode, 20), kOk);
}

TEST_F(Handoff, AReceiverGivesUpOnAnOfferThatNeverComes) {
  ends.receiver.emplace(Options{.secret = kSecret, .timeout = 50ms});
  EXPECT_TRUE(outcome(expect(5)).ends_with("the peer was silent for 50 ms"));
}

TEST_F(Handoff, ALeaseEndsUnlessItIsRenewedAndALateReceiverGetsNoByte) {
  ends.sender.emplace(Peer{"127.0.0.1", 0}, Options{.secret = kSecret, .lease = 500ms});
  const Transfers sent = offer_all(5);
  for (int renewal = 0; renewal < 20; ++renewal) {
    ends.receiver->renew(std::vector{ends.address()}, room);
    ASSERT_FALSE(sent[0].released(50ms));
  }
  const std::string cause = "no decode worker asked for it within its lease";
  EXPECT_EQ(outcome(sent), cause);
  EXPECT_EQ(outcome(expect(5)), gave_up + cause);
  EXPECT_EQ(decode.check_untouched(), kOk);
}

TEST_F(Handoff, AFetchReachesTheSenderWhoseOfferThenMeetsIt) {
  std::binary_semaphore asked(0);
  ends.sender.emplace(Peer{"127.0.0.1", 0}, Options{.secret = kSecret}, [&] { asked.release(); });
  EXPECT_FALSE(ends.sender->next_fetch());
  const std::string key("any\0bytes", 9);
  ends.receiver->ask(std::vector{ends.address()}, {room, key});
  const Transfers received = expect(32);
  ASSERT_TRUE(asked.try_acquire_for(20s));
  const FetchRequest fetch = ends.sender->next_fetch().value();
  EXPECT_EQ(std::pair(fetch.room, fetch.key), std::pair(room, key));
  const Transfers sent = offer_all(32);
  EXPECT_EQ(outcome(received), kOk);
  EXPECT_THROW(ends.receiver->ask(std::vector{ends.address()}, {room, std::string(5000, 'k')}),
               TransferError);
}

TEST_F(Handoff, AGpuCacheAndAHostCacheAreRefusedByName) {
  if (!has_mode("nccl")) GTEST_SKIP() << "this build found no nvcc or no nccl.h";
  ends.prefill_place.devices = {0};
  EXPECT_EQ(ends.move({shape, shape, 20}),
            gave_up + "prefill's cache is on a GPU, and decode's is in host memory");
}

// As with an engine whose order inside a page is its own.
TEST_F(Handoff, OpaquePagesMoveWholeAndOnlyOnceTheyAreFull) {
  const Layout layout{.page_tokens = 16,
                      .page_count = 2,
                      .whole_pages = true,
                      .planes = {{.name = "state", .row_bytes = 3, .page_stride = 3}}};
  std::string from = "abcdef";
  std::string to = "......";
  const auto pool_of = [&](std::string& bytes) {
    Layout placed = layout;
    placed.planes[0].offset = address_of(bytes.data());
    return Pool(placed, Memory::borrow());
  };
  const auto move_up_to = [&](std::uint64_t ready) {
    Transfer sent = ends.sender->offer(pool_of(from), {++room, 20});
    const Transfer received =
        ends.receiver->expect({ends.address()}, pool_of(to), {room, 20}, {1, 0});
    sent.set_pages({0, 1});
    sent.mark_ready(ready);
    if (ready == 20) sent.seal("");
    return received.released(ready == 20 ? 20'000ms : 300ms);
  };
  EXPECT_FALSE(move_up_to(19));
  EXPECT_EQ(to, "...abc");
  EXPECT_TRUE(move_up_to(20));
  EXPECT_EQ(to, "defabc");
}

}  // namespace
}  // namespace baton::kv::test
