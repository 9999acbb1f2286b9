// What is particular to NCCL's pairs, on the stand-in.

#include <atomic>
#include <latch>

#include <gtest/gtest.h>

#include "support/ends.h"
#include "support/standin.h"
#include "support/tap.h"

namespace baton::kv::test {
namespace {

using namespace std::chrono_literals;

// One prompt of several frames at a time, through a tap.
class GpuPairs : public testing::Test {
 protected:
  struct Flight {
    Flight(GpuPairs& test, Ends& from, Tap::Hook hook)
        : tap(from.address(), std::move(hook)),
          sent(test.prefill.offer_all(*from.sender, from.next_room(), test.prompt)),
          received(
              test.decode.expect(*test.ends.receiver, {tap.address()}, from.rooms, test.prompt)) {}

    Tap tap;
    Transfers sent;
    Transfers received;
  };

  static constexpr std::uint64_t kTokens = 100;
  const Shape shape{"mla", 2, 1, 1, 16, 8};
  const Prompt prompt = place(shape, 1, kTokens);
  const Options options{.timeout = 60s, .slot_bytes = 12 << 10};
  Ends ends{"nccl", options};
  Group prefill{shape, {.devices = {0}}};
  Group decode{shape, {.devices = {2}}};
};

TEST_F(GpuPairs, ACancelInTheMiddleOfABurstKeepsTheCommunicator) {
  std::atomic<int> made = 0;
  std::atomic<int> credits = 0;
  std::latch paused(1);
  std::latch cancelled(1);
  const auto hook = [&](const Message* message) {
    if (const auto* join = std::get_if<Join>(message)) made += !join->nccl_id.empty();
    if (std::holds_alternative<Go>(*message) && ++credits == 2) {
      paused.count_down();
      cancelled.wait();
    }
    return Tap::Fate::pass;
  };
  Flight first(*this, ends, hook);
  paused.wait();
  first.received[0].cancel();
  cancelled.count_down();
  EXPECT_EQ(outcome(first.sent), "the peer gave up: the request was cancelled");
  EXPECT_EQ(outcome(Flight(*this, ends, hook).received), kOk);
  EXPECT_EQ(made, 1);
}

TEST_F(GpuPairs, ASilentPeerDoesNotHoldUpTheFailureOfAnother) {
  std::latch silent(1);
  const Flight stuck(*this, ends, [&](const Message* message) {
    if (!std::holds_alternative<Go>(*message)) return Tap::Fate::pass;
    silent.count_down();
    return Tap::Fate::mute;
  });
  silent.wait();
  Ends other("nccl", options);
  const Flight dying(*this, other, [](const Message* message) {
    return std::holds_alternative<Go>(*message) ? Tap::Fate::cut : Tap::Fate::pass;
  });
  EXPECT_TRUE(dying.received[0].released(20s));
  EXPECT_EQ(stuck.received[0].phase(), Phase::matched);
}

// Each receiver waits first for the sender whose credit is late, and which has another to serve.
TEST_F(GpuPairs, FourThatShareHardwareQueuesDoNotWaitForEachOther) {
  Ends four("nccl", {.timeout = 10s, .slot_bytes = 12 << 10});
  const std::array from{Group(shape, {.devices = {0}}), Group(shape, {.devices = {1}})};
  const std::array to{Group(shape, {.devices = {2}}), Group(shape, {.devices = {3}})};
  const Prompt second{1, 16, 0, {7}};
  const Prompt first{1, 16, 0, {0}};
  Transfers all;
  const auto start = [&](int sender, int receiver, const Peer& address) {
    const Prompt& pages = sender == receiver ? second : first;
    all.push_back(std::move(from[sender].offer_all(*four.sender, four.next_room(), pages)[0]));
    all.push_back(std::move(to[receiver].expect(*four.receiver, {address}, four.rooms, pages)[0]));
  };
  for (int pair = 0; pair < 4; ++pair) start(pair / 2, pair % 2, four.address());
  ASSERT_EQ(outcome(all), kOk);

  STANDIN(share_queues)(1);
  const Tap::Hook delay = [](const Message* message) {
    if (std::holds_alternative<Go>(*message)) std::this_thread::sleep_for(400ms);
    return Tap::Fate::pass;
  };
  const std::array<Tap, 2> late{Tap(four.address(), delay), Tap(four.address(), delay)};
  for (const int sender : {0, 1}) start(sender, 1 - sender, late[sender].address());
  std::this_thread::sleep_for(200ms);
  for (const int sender : {0, 1}) start(sender, sender, four.address());
  EXPECT_EQ(outcome(all), kOk);
  STANDIN(share_queues)(0);
}

TEST_F(GpuPairs, ASilentReceiverDoesNotStopTheSendersOthers) {
  std::latch silent(1);
  const Flight stuck(*this, ends, [&](const Message* message) {
    if (!std::holds_alternative<Ready>(*message)) return Tap::Fate::pass;
    silent.count_down();
    return Tap::Fate::mute;
  });
  silent.wait();
  const Group other{shape, {.devices = {3}}};
  Receiver another(ends.options);
  const Transfers sent = prefill.offer_all(*ends.sender, ends.next_room(), prompt);
  EXPECT_EQ(outcome(other.expect(another, {ends.address()}, ends.rooms, prompt)), kOk);
  EXPECT_EQ(stuck.received[0].phase(), Phase::matched);
}

TEST_F(GpuPairs, EndsWithUnequalMaxBlocksAgreeOnTheSmaller) {
  Options limited = ends.options;
  limited.max_blocks = 2;
  ends.receiver.emplace(limited);
  EXPECT_EQ(ends.move(prefill, decode, kTokens), kOk);
  limited.max_blocks = 1;
  ends.sender.emplace(Peer{"127.0.0.1", 0}, limited);
  EXPECT_EQ(ends.move(prefill, decode, kTokens), kOk);
}

// Each has its send queued before the receive that the other's send waits for.
TEST_F(GpuPairs, TwoThatSendToEachOtherDoNotWaitForEachOther) {
  Ends both("nccl", {.timeout = 10s, .slot_bytes = 12 << 10});
  const std::array gpus{Group(shape, {.devices = {0}}), Group(shape, {.devices = {1}})};
  Transfers all;
  const auto start = [&](int from, const Peer& address) {
    all.push_back(
        std::move(gpus[from].offer_all(*both.sender, both.next_room(), {1, 16, 0, {0}})[0]));
    all.push_back(std::move(
        gpus[1 - from].expect(*both.receiver, {address}, both.rooms, {1, 16, 0, {7}})[0]));
  };
  for (const int from : {0, 1}) start(from, both.address());
  ASSERT_EQ(outcome(all), kOk);

  STANDIN(share_queues)(1);
  const Tap::Hook delay = [](const Message* message) {
    if (std::holds_alternative<Go>(*message)) std::this_thread::sleep_for(300ms);
    return Tap::Fate::pass;
  };
  const std::array<Tap, 2> late{Tap(both.address(), delay), Tap(both.address(), delay)};
  for (const int from : {0, 1}) start(from, late[from].address());
  EXPECT_EQ(outcome(all), kOk);
  STANDIN(share_queues)(0);
}

TEST_F(GpuPairs, EndsWithUnequalSlotsAgreeOnTheSmaller) {
  Options larger = ends.options;
  larger.slot_bytes *= 4;
  ends.receiver.emplace(larger);
  EXPECT_EQ(ends.move(prefill, decode, kTokens), kOk);
}

TEST_F(GpuPairs, AReceiverTakesAllLayersOfCopiesFromOneRank) {
  const Shape eight{"mla", 8, 8, 1, 16, 8};
  Group from(eight, {.devices = {0, 1, 2, 3, 4, 5, 6}});
  Group to({"mla", 8, 1, 1, 16, 8}, {.devices = {7}});
  std::atomic<int> made = 0;
  const Tap tap(ends.address(), [&](const Message* message) {
    if (const auto* join = std::get_if<Join>(message)) made += !join->nccl_id.empty();
    return Tap::Fate::pass;
  });
  const Transfers sent = from.offer_all(*ends.sender, 1, prompt);
  EXPECT_EQ(outcome(to.expect(*ends.receiver, {tap.address()}, 1, prompt)), kOk);
  EXPECT_EQ(made, 1);
}

TEST_F(GpuPairs, AfterOneThatCannotConnectRequestsTakeTcp) {
  Options both = ends.options;
  both.transports = "nccl,tcp";
  ends.sender.emplace(Peer{"127.0.0.1", 0}, both);
  ends.receiver.emplace(both);
  const Flight first(*this, ends, [](Message* message) {
    if (auto* join = std::get_if<Join>(message)) join->nccl_id.pop_back();
    return Tap::Fate::pass;
  });
  EXPECT_NE(outcome(first.received), kOk);
  ends.transport = "tcp";
  EXPECT_EQ(ends.move(prefill, decode, kTokens), kOk);
}

TEST_F(GpuPairs, TwoEndsOnOneGpuAreToldSo) {
  Group neighbour{shape, {.devices = {0}}};
  EXPECT_PRED_FORMAT2(testing::IsSubstring,
                      "nccl on prefill: prefill and decode are on the same GPU",
                      ends.move(prefill, neighbour, kTokens));
}

TEST_F(GpuPairs, AVariableThatOverridesOurUseOfNcclRulesItOut) {
  for (const char* variable : {"NCCL_COMM_ID", "NCCL_COMM_BLOCKING"}) {
    setenv(variable, "1", 1);
    EXPECT_THROW(ends.sender->prepare(prefill.pools()[0]), TransferError) << variable;
    EXPECT_PRED_FORMAT2(testing::IsSubstring, variable, ends.move(prefill, decode, kTokens));
    unsetenv(variable);
  }
}

TEST_F(GpuPairs, PreparingTakesAllThatAFirstRequestNeedsButItsCommunicator) {
  const std::int64_t idle = STANDIN(device_bytes)(2);
  ends.receiver->prepare(decode.pools()[0]);
  const std::int64_t prepared = STANDIN(device_bytes)(2);
  EXPECT_GT(prepared, idle);

  // Loading NCCL's kernels would wait for this one.
  STANDIN(occupy)(2);
  const Flight first(*this, ends, [](const Message*) { return Tap::Fate::pass; });
  EXPECT_TRUE(first.received[0].released(10s));
  STANDIN(occupy)(-1);
  ASSERT_EQ(outcome(first.received), kOk);
  EXPECT_EQ(STANDIN(device_bytes)(2) - prepared, 4 * (6 << 20)) << "the buffers of four channels";
}

}  // namespace
}  // namespace baton::kv::test
