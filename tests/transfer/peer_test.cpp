// Peers that lack the secret, and peers whose messages are wrong.

#include <semaphore>

#include <gtest/gtest.h>

#include "support/ends.h"
#include "support/tap.h"

namespace baton::kv::test {
namespace {

class WrongPeer : public testing::Test {
 protected:
  // Lets `change` at each T on the link, and returns how decode's transfer ends.
  template <class T>
  std::string with(const std::function<void(T&)>& change, const std::string& transport = "tcp") {
    return through(transport, [&](Message& message) {
      if (auto* wanted = std::get_if<T>(&message)) change(*wanted);
    });
  }

  std::string through(const std::string& transport, const std::function<void(Message&)>& change) {
    Ends ends(transport);
    if (decode_secret) ends.receiver.emplace(Options{.secret = *decode_secret});
    Group prefill(shape, ends.prefill_place);
    Group decode(shape, ends.decode_place);
    const Prompt source = place(shape, 1, 20);
    const Prompt target = place(shape, 1, 20);
    prefill.write(source);
    std::string result;
    {
      const Tap tap(ends.address(), [&](Message* message) {
        if (message != nullptr) change(*message);
        return Tap::Fate::pass;
      });
      const Transfers sent = prefill.offer_all(*ends.sender, 1000, source);
      result = outcome(decode.expect(*ends.receiver, {tap.address()}, 1000, target));
    }
    EXPECT_EQ(may_write ? decode.wipe(target) : decode.check_untouched(), kOk);
    EXPECT_EQ(prefill.take(source), kOk);
    ends.receiver.emplace(ends.options);
    EXPECT_EQ(ends.move(prefill, decode, 20), kOk) << "the sender must live on";
    return result;
  }

  const Shape shape{"deepseek-v3.2", 2, 1, 1, 16, 4};
  std::optional<std::string> decode_secret;
  bool may_write = false;
};

#define EXPECT_NAMES(result, cause) EXPECT_PRED_FORMAT2(testing::IsSubstring, cause, result)

TEST_F(WrongPeer, WithAnotherSecretLearnsNothingButThat) {
  decode_secret = "not the secret of the tests";
  int proofs = 0;
  EXPECT_NAMES(through("tcp",
                       [&](Message& message) {
                         proofs += std::holds_alternative<Proof>(message);
                         EXPECT_LE(message.index(), Message(Proof{}).index());
                       }),
               "prefill and decode have different transfer secrets");
  EXPECT_EQ(proofs, 1);
}

TEST_F(WrongPeer, CannotSkipOrReplayOrReflectAProof) {
  const auto skip = [](Message& message) {
    if (std::holds_alternative<Proof>(message)) message = Expect{};
  };
  EXPECT_NAMES(through("tcp", skip), "the peer closed the connection");

  // The second Proof is the sender's, and is answered with the receiver's own.
  std::optional<Proof> first;
  const auto repeat_first = [&](Proof& proof) { proof = first ? *first : *(first = proof); };
  EXPECT_NAMES(with<Proof>(repeat_first), "different transfer secrets");
  EXPECT_NAMES(with<Proof>(repeat_first), "different transfer secrets");
}

TEST_F(WrongPeer, ThatClosesAnIdleLinkLosesNeitherAFetchNorATransfer) {
  Ends ends("tcp");
  std::counting_semaphore<> asked(0);
  ends.sender.emplace(Peer{"127.0.0.1", 0}, ends.options, [&] { asked.release(); });
  Group prefill(shape, ends.prefill_place);
  Group decode(shape, ends.decode_place);
  const Prompt source = place(shape, 1, 20);
  const Prompt target = place(shape, 1, 20);
  prefill.write(source);
  int expects = 0;
  int asks = 0;
  const Tap tap(ends.address(), [&](Message* message) {
    if (message == nullptr) return Tap::Fate::pass;
    // The sender then answers with last words about the first transfer.
    if (auto* expect = std::get_if<Expect>(message); expect != nullptr && expects++ == 1)
      expect->manifest.room = 1000;
    return std::holds_alternative<Ask>(*message) && asks++ == 0 ? Tap::Fate::cut : Tap::Fate::pass;
  });
  for (const std::uint64_t room : {1000, 1001}) {
    const Transfers sent = prefill.offer_all(*ends.sender, room, source);
    EXPECT_EQ(outcome(decode.expect(*ends.receiver, {tap.address()}, room, target)), kOk);
    EXPECT_EQ(outcome(sent), kOk);
  }
  ends.receiver->ask(std::vector{tap.address()}, {1002, "key"});
  EXPECT_TRUE(asked.try_acquire_for(std::chrono::seconds(20)));
}

TEST_F(WrongPeer, OfAnotherVersionIsToldBothNumbers) {
  EXPECT_NAMES(with<Hello>([](Hello& hello) { hello.version = 9; }),
               "the peer speaks version 9 of the transfer protocol, and we speak 6");
}

TEST_F(WrongPeer, GetsLittleMemoryBeforeItsProof) {
  EXPECT_NAMES(with<Hello>([](Hello& hello) { hello.nonce.resize(1000); }),
               "the peer does not speak baton's transfer protocol");
}

TEST_F(WrongPeer, CannotAskForWhatIsNotOffered) {
  EXPECT_NAMES(with<Expect>([](Expect& expect) { expect.manifest.first_token = 32; }),
               "first_token is 32, and must be from 0 to 20");
  EXPECT_NAMES(with<Expect>([](Expect& expect) { expect.layout.page_tokens = 0; }),
               "the peer's layout is wrong: page_tokens is 0");
  EXPECT_NAMES(with<Expect>([](Expect& expect) { expect.layout.planes[0].row_bytes = 1; }),
               "the size of a row in \"latent\" of layer 0 differs: prefill has 656, decode has 1");
}

TEST_F(WrongPeer, CannotSendRowsOffThePlan) {
  const char* off_plan = "the peer sent rows that are not the next ones in the plan";
  for (const std::string transport : {"tcp", "shm", "fabric", "nccl"}) {
    if (!has_mode(transport)) continue;
    EXPECT_NAMES(with<Data>([](Data& data) { data.first_slice = 1; }, transport), off_plan);
    EXPECT_NAMES(with<Data>([](Data& data) { data.slices = 0; }, transport), off_plan);
    EXPECT_NAMES(with<Data>([](Data& data) { data.first_row = 1; }, transport), off_plan);
    EXPECT_NAMES(with<Data>([](Data& data) { data.rows = 0; }, transport), off_plan);
    EXPECT_NAMES(with<Data>([](Data& data) { data.rows = ~0ULL; }, transport), off_plan);
    EXPECT_NAMES(with<Data>([](Data& data) { ++data.bytes; }, transport), "the size of the rows");
    EXPECT_NAMES(with<Data>([](Data& data) { ++data.id.epoch; }, transport), "another transfer");
  }
}

TEST_F(WrongPeer, CannotSealEarly) {
  const auto seal = [](Message& message) {
    if (const auto* data = std::get_if<Data>(&message)) message = Seal{data->id};
  };
  EXPECT_EQ(through("tcp", seal), "the peer sealed after 0 of 20 rows");
}

TEST_F(WrongPeer, CannotMakeTheReceiverReadOutsideSharedMemory) {
  EXPECT_EQ(with<Data>([](Data& data) { data.pages[1] = 1ULL << 32; }, "shm"),
            "the peer's page is 4294967296, and must be from 0 to 3");
  EXPECT_EQ(with<Data>([](Data& data) { data.pages.pop_back(); }, "shm"),
            "the number of the peer's pages is 1, and must be from 2 to 2");
  EXPECT_NAMES(with<Accept>([](Accept& accept) { accept.layout.page_count = 99; }, "shm"),
               "and their memory has");
  EXPECT_NAMES(with<Accept>([](Accept& accept) { accept.layout.planes[0].offset = ~0ULL; }, "shm"),
               "it reaches past the end of the address space");
}

TEST_F(WrongPeer, CannotMakeTheReceiverReadOutsideWhatIsRegistered) {
  if (!has_mode("fabric")) GTEST_SKIP() << "this build found no libfabric";
  may_write = true;
  EXPECT_EQ(with<Data>([](Data& data) { data.pages[1] = 4; }, "fabric"),
            "the peer's page is 4, and must be from 0 to 3");
  EXPECT_EQ(with<Accept>([](Accept& accept) { accept.layout.page_count = 99; }, "fabric"),
            "the peer's planes lie outside what it has registered");
  EXPECT_EQ(with<Ready>([](Ready& ready) { ready.slot = ~0ULL; }, "fabric"),
            "the peer's frame lies outside its slots");
  EXPECT_EQ(with<Ready>([](Ready& ready) { ready.slot -= 256; }, "fabric"),
            "a frame arrived that was not meant for these pages");
}

TEST_F(WrongPeer, CannotMakeAKernelReadOutsideItsAllocations) {
  if (!has_mode("ipc")) GTEST_SKIP() << "this build found no nvcc or no nccl.h";
  EXPECT_EQ(with<Data>([](Data& data) { data.pages[1] = 4; }, "ipc"),
            "the peer's page is 4, and must be from 0 to 3");
  EXPECT_EQ(with<Accept>([](Accept& accept) { accept.layout.page_count = 99; }, "ipc"),
            "the peer's planes lie outside its allocations");
  EXPECT_NAMES(
      with<Accept>([](Accept& accept) { accept.terms.ipc.allocations[0].bytes *= 2; }, "ipc"),
      "ipc on decode: CUDA cannot map prefill's cache");
  EXPECT_NAMES(with<Share>([](Share& share) { share.allocation = 1; }, "ipc"),
               "the allocation is 1, and must be from 0 to 0");
}

TEST_F(WrongPeer, CannotTakeOutTheRequestForTls) {
  EXPECT_NAMES(with<Proof>([](Proof& proof) { proof.wants_tls = !proof.wants_tls; }),
               "different transfer secrets");
}

TEST_F(WrongPeer, CannotChooseATransportOrAPlaceOfItsOwn) {
  EXPECT_EQ(with<Accept>([](Accept& accept) { accept.transport = "shm"; }),
            "the peer chose a transport that was not proposed");
  EXPECT_NAMES(with<Accept>([](Accept& accept) { accept.layout.shard = {0, 1, 1, 2}; }),
               "the prefill ranks disagree on their places in the group");
}

TEST_F(WrongPeer, CannotSendOverlongMetadata) {
  may_write = true;
  EXPECT_EQ(with<Seal>([](Seal& seal) { seal.metadata.resize(5000); }),
            "the size of the peer's metadata is 5000, and must be from 0 to 4096");
}

TEST_F(WrongPeer, WithOtherGpuTermsIsToldBothNumbers) {
  if (!has_mode("nccl")) GTEST_SKIP() << "this build found no nvcc or no nccl.h";
  EXPECT_NAMES(with<Expect>([](Expect& expect) { expect.terms.nccl.version = 1; }, "nccl"),
               "NCCL's version differs");
  EXPECT_NAMES(with<Expect>([](Expect& expect) { expect.terms.slot_bytes = 1; }, "nccl"),
               "slot_bytes is 1, and must be from 4096");
  EXPECT_NAMES(
      with<Expect>([](Expect& expect) { expect.terms.nccl.channel_settings = "NCCL_MAX_CTAS=8"; },
                   "nccl"),
      "prefill has the default, decode has NCCL_MAX_CTAS=8");
}

}  // namespace
}  // namespace baton::kv::test
