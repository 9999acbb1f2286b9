// How two ends choose a transport, what they say when they cannot, and TLS.

#include <gtest/gtest.h>

#include "nearest.h"
#include "support/ends.h"
#include "support/standin.h"
#include "support/tap.h"
#include "wire/socket.h"

namespace baton::kv::test {
namespace {

using namespace std::chrono_literals;
using testing::IsSubstring;

class Choosing : public testing::Test {
 protected:
  // Returns the transport, or else the failure. Both ends must say the same.
  std::string choose(Options on_prefill, Options on_decode, const Tap::Hook& hook = nullptr,
                     const Tap::OnRecord& on_record = nullptr) {
    on_prefill.secret = on_decode.secret = kSecret;
    Sender sender({"127.0.0.1", 0}, on_prefill);
    Receiver receiver(on_decode);
    std::optional<Tap> tap;
    Peer address{"127.0.0.1", sender.port()};
    if (hook) address = tap.emplace(address, hook, on_record).address();
    Group prefill(shape, prefill_place);
    Group decode(shape, decode_place);
    std::string result;
    for (int room = 1; room <= requests; ++room) {
      prefill.write(prompt);
      const Transfers sent = prefill.offer_all(sender, room, prompt);
      const Transfers received = decode.expect(receiver, {address}, room, prompt);
      if (result = outcome(received); result != kOk) return result;
      EXPECT_EQ(outcome(sent), kOk);
      EXPECT_EQ(decode.take(prompt), kOk);
      result = received[0].transport();
      passed_over = received[0].passed_over();
      EXPECT_EQ(sent[0].transport(), result);
      EXPECT_EQ(sent[0].passed_over(), passed_over);
    }
    return result;
  }

  Shape shape{"deepseek-v3.2", 2, 1, 1, 16, 4};
  const Prompt prompt = place(shape, 1, 40);
  Placement prefill_place;
  Placement decode_place;
  int requests = 1;
  std::string passed_over;
};

TEST_F(Choosing, TakesTheBestThatBothHaveAndSaysWhyNoBetter) {
  EXPECT_EQ(choose({}, {}), "shm");
  EXPECT_EQ(passed_over, "");
  EXPECT_EQ(choose({.transports = "tcp"}, {.transports = "shm, tcp"}), "tcp");
  EXPECT_EQ(passed_over, "shm on prefill: it is turned off; fabric on decode: it is turned off");
}

TEST_F(Choosing, EndsWithNothingInCommonSaySoBeforeAByteMoves) {
  EXPECT_EQ(choose({.transports = "tcp"}, {.transports = "shm"}),
            "the peer gave up: prefill and decode have no transport in common (shm on prefill: it "
            "is turned off; fabric on decode: it is turned off; tcp on decode: it is turned off)");
}

TEST_F(Choosing, AMinusTakesATransportOutAndNamesNoOther) {
  EXPECT_EQ(choose({.transports = "auto, -shm,-nccl"}, {.transports = "auto,-shm"}), "tcp");
  EXPECT_PRED_FORMAT2(IsSubstring, "shm on decode: it is turned off", passed_over);
}

TEST_F(Choosing, WrongNamesAreRefusedWithTheEnd) {
  for (const char* names : {"rdma", "", "tcp,", "tcp shm", "TCP", "-tcp", "auto,-rdma"}) {
    EXPECT_THROW(Receiver({.secret = kSecret, .transports = names}), TransferError) << names;
  }
  EXPECT_THROW(Receiver({.secret = kSecret, .transports = "nccl", .tls = true}), TransferError);
  Receiver only_for_gpus({.secret = kSecret, .transports = "ipc"});
  EXPECT_THROW(only_for_gpus.prepare(Group(shape).pools()[0]), TransferError);
}

TEST_F(Choosing, AFabricIsTakenOnlyIfBothHaveTheSameProvider) {
  if (!has_mode("fabric")) GTEST_SKIP() << "this build found no libfabric";
  const Options tcp{.shared_memory = false, .fabric_provider = "tcp"};
  EXPECT_EQ(choose(tcp, tcp), "fabric");
  EXPECT_EQ(choose({.transports = "fabric"}, {.transports = "fabric"}), "fabric");
  EXPECT_EQ(choose(tcp, {.fabric_provider = "shm"}), "tcp");
  EXPECT_PRED_FORMAT2(IsSubstring, "libfabric's provider differs: prefill has tcp", passed_over);
  EXPECT_EQ(choose(tcp, {.fabric_provider = "none"}), "tcp");
  EXPECT_PRED_FORMAT2(IsSubstring, "libfabric finds no device for none", passed_over);
  EXPECT_EQ(choose(tcp, {.fabric_provider = "tcp", .fabric_device = "mlx5_9"}), "tcp");
  EXPECT_PRED_FORMAT2(IsSubstring, "has no device mlx5_9", passed_over);
}

TEST_F(Choosing, AFabricThatCarriesNothingIsPassedOverAndNotTriedAgainAtOnce) {
  if (!has_mode("fabric")) GTEST_SKIP() << "this build found no libfabric";
  const Options tcp{.shared_memory = false, .fabric_provider = "tcp"};
  requests = 2;
  bool is_broken = true;
  const auto spoil_once = [&](Message* message) {
    auto* accept = message != nullptr ? std::get_if<Accept>(message) : nullptr;
    if (accept != nullptr && std::exchange(is_broken, false)) ++accept->terms.fabric.slots.key;
    return Tap::Fate::pass;
  };
  EXPECT_EQ(choose(tcp, tcp, spoil_once), "tcp");
  EXPECT_PRED_FORMAT2(IsSubstring, "fabric on decode: a first read failed", passed_over);
}

TEST_F(Choosing, ATransportThatFailedIsTriedAgainAtOnceIfTheSenderHasNoOther) {
  if (!has_mode("fabric")) GTEST_SKIP() << "this build found no libfabric";
  const Options on_decode{.secret = kSecret, .fabric_provider = "tcp"};
  Sender sender({"127.0.0.1", 0},
                {.secret = kSecret, .transports = "fabric", .fabric_provider = "tcp"});
  Receiver receiver(on_decode);
  bool is_broken = true;
  Tap tap({"127.0.0.1", sender.port()}, [&](Message* message) {
    auto* accept = message != nullptr ? std::get_if<Accept>(message) : nullptr;
    if (accept != nullptr && std::exchange(is_broken, false)) ++accept->terms.fabric.slots.key;
    return Tap::Fate::pass;
  });
  for (const int room : {1, 2}) {
    Group prefill(shape);
    Group decode(shape);
    prefill.write(prompt);
    const Transfers sent = prefill.offer_all(sender, room, prompt);
    const std::string result = outcome(decode.expect(receiver, {tap.address()}, room, prompt));
    EXPECT_EQ(result == kOk, room == 2) << result;
    outcome(sent);
  }
}

// A fetch of a prefix has a timeout as short as this.
TEST_F(Choosing, AFabricThatNeverAnswersIsPassedOverBeforeEitherSideGivesUp) {
  if (!has_mode("fabric")) GTEST_SKIP() << "this build found no libfabric";
  const Descriptor silent = listen_on({"127.0.0.1", 0});
  const auto misdirect = [&](Message* message) {
    auto* accept = message != nullptr ? std::get_if<Accept>(message) : nullptr;
    if (accept != nullptr && accept->transport == "fabric") {
      const sockaddr_in6 address = local_address(silent);
      accept->terms.fabric.address.assign(reinterpret_cast<const char*>(&address),
                                          sizeof(sockaddr_in));
    }
    return Tap::Fate::pass;
  };
  const Options patient{.shared_memory = false, .fabric_provider = "tcp"};
  Options hasty = patient;
  hasty.timeout = 2s;
  EXPECT_EQ(choose(hasty, patient, misdirect), "tcp");
  EXPECT_PRED_FORMAT2(IsSubstring, "a first read failed: the peer was silent", passed_over);
}

TEST_F(Choosing, GpusTakeIpcThenNcclThenPinnedSlots) {
  if (!has_mode("ipc")) GTEST_SKIP() << "this build found no nvcc or no nccl.h";
  const Options small{.slot_bytes = 64 << 10};
  prefill_place = Ends("ipc").prefill_place;
  decode_place.devices = {0};
  EXPECT_EQ(choose(small, small), "ipc") << "on one GPU";
  decode_place.devices = {1};
  EXPECT_EQ(choose(small, small), "ipc");

  STANDIN(allow_peer_access)(false);
  EXPECT_EQ(choose(small, {.transports = "ipc,nccl,tcp", .slot_bytes = 64 << 10}), "nccl");
  EXPECT_PRED_FORMAT2(IsSubstring, "ipc on decode: CUDA cannot reach prefill's GPU", passed_over);
  EXPECT_EQ(choose(small, {.transports = "ipc,tcp", .slot_bytes = 64 << 10}), "tcp");
  EXPECT_EQ(choose(small, {.tls = true, .slot_bytes = 64 << 10}), "tls");
  EXPECT_PRED_FORMAT2(IsSubstring, "nccl on decode: it cannot be encrypted", passed_over);
  EXPECT_EQ(choose(small, small), "nccl");

  shape.tp = 2;
  const Options named{.transports = "auto,nccl", .slot_bytes = 64 << 10};
  EXPECT_EQ(choose(small, named), "tcp");
  EXPECT_PRED_FORMAT2(IsSubstring, "nccl on prefill: it can stall a model", passed_over);
  EXPECT_EQ(choose(named, named), "nccl");
  STANDIN(allow_peer_access)(true);
}

TEST_F(Choosing, ADeadSendersMemoryIsUnmapped) {
  if (!has_mode("ipc")) GTEST_SKIP() << "this build found no nvcc or no nccl.h";
  Ends ends("ipc", {.slot_bytes = 64 << 10});
  Group decode(shape, ends.decode_place);
  ends.receiver->prepare(decode.pools()[0]);
  const std::int64_t alone = STANDIN(live_objects)();
  std::optional<Group> prefill(std::in_place, shape, ends.prefill_place);
  ASSERT_EQ(ends.move(*prefill, decode, 40), kOk);
  prefill.reset();
  ends.sender.reset();
  for (int wait = 0; wait < 2000 && STANDIN(live_objects)() != alone; ++wait) {
    std::this_thread::sleep_for(10ms);
  }
  EXPECT_EQ(STANDIN(live_objects)(), alone);
}

TEST_F(Choosing, OneEndIsEnoughToAskForTls) {
  const Options fabric{.shared_memory = false, .fabric_provider = "tcp"};
  EXPECT_EQ(choose({.tls = true}, fabric), "tls");
  EXPECT_EQ(choose(fabric, {.tls = true}), "tls");
  EXPECT_EQ(choose({.tls = true}, {.tls = true}), "shm") << "which does not leave the host";
}

TEST_F(Choosing, UnderTlsNobodyInBetweenCanReadOrChangeTheCache) {
  const Options tls{.transports = "tcp", .tls = true};
  const Tap::Hook pass = [](const Message*) { return Tap::Fate::pass; };
  std::string seen;
  ASSERT_EQ(choose(tls, tls, pass, [&](const std::string& record) { seen += record; }), "tls");
  Group pool(shape);
  pool.write(prompt);
  std::string rows(pool.pools()[0].layout().bytes_per_row(), '\0');
  pool.pools()[0].read_tokens(prompt.pages, 0, 1, std::as_writable_bytes(std::span(rows)));
  EXPECT_GT(seen.size(), rows.size() * prompt.tokens);
  for (const std::string& secret :
       {rows.substr(0, 32), std::string("latent"), std::string("from shard")}) {
    EXPECT_FALSE(seen.contains(secret));
  }

  const auto flip_a_bit = [](std::string& record) {
    if (record.size() > 5000) record[4000] ^= 1;
  };
  EXPECT_PRED_FORMAT2(IsSubstring, "TLS failed", choose(tls, tls, pass, flip_a_bit));
}

TEST(NetworkCards, EachGpuTakesTheNearestAndEqualsAreSharedOut) {
  const std::vector<std::string> cards{
      "/pci0000:00/00:01.0/01:00.0", "/pci0000:80/80:01.0/81:00.0/a",
      "/pci0000:80/80:01.0/81:00.0/b", "/pci0000:80/80:02.0/90:00.0"};
  EXPECT_EQ(nearest_path(cards, "/pci0000:00/00:03.0/05:00.0", 5), 0);
  EXPECT_EQ(nearest_path(cards, "/pci0000:80/80:02.0/91:00.0", 0), 3);
  EXPECT_EQ(nearest_path(cards, "/pci0000:80/80:01.0/81:00.0/c", 4), 1);
  EXPECT_EQ(nearest_path(cards, "/pci0000:80/80:01.0/81:00.0/d", 5), 2);
  EXPECT_EQ(nearest_path(cards, "", 7), 3) << "with nothing known, they take turns";
}

}  // namespace
}  // namespace baton::kv::test
