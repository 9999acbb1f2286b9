// Who may read through a fabric, and when its reads have ended.

#include <atomic>
#include <latch>

#include <gtest/gtest.h>

#include "fabric/endpoint.h"
#include "support/ends.h"
#include "support/tap.h"

namespace baton::kv::test {
namespace {

using namespace std::chrono_literals;

// A peer that has kept what an Accept told it.
class Reader {
 public:
  explicit Reader(Options options) : options_(std::move(options)) {}

  // Returns the window's first bytes, or the error.
  std::string read(const FabricTerms& terms, const Window& window) {
    try {
      const auto nic = nics_.nearest({.host = {127, 0, 0, 1}});
      std::string bytes(64, '.');
      const Run target{address_of(bytes.data()), bytes.size()};
      const Registration own(nic, target, {}, Registration::Access::written_by_our_reads);
      Endpoint endpoint(nic);
      endpoint.connect(terms.endpoint, terms.address);
      const Watch watch = [](Clock::time_point since) {
        if (Clock::now() - since > 20s) throw TransferError("no answer");
      };
      endpoint.read({{{target, own.descriptor(), window.remote, window.key}}}, watch, watch);
      return bytes;
    } catch (const TransferError& error) {
      return error.what();
    }
  }

 private:
  Options options_;
  Nics nics_{options_};
};

class Fabric : public testing::Test {
 protected:
  // A transfer that stands still at its first Start, while the sender serves its endpoint.
  struct Paused {
    Paused(Fabric& test, Group& prefill)
        : tap(test.ends.address(), [this](const Message* message) { return step(*message); }),
          sent(prefill.offer_all(*test.ends.sender, test.ends.next_room(), test.prompt)),
          received(test.decode.expect(*test.ends.receiver, {tap.address()}, test.ends.rooms,
                                      test.prompt)) {
      paused.wait();
    }

    Tap::Fate step(const Message& message) {
      if (const auto* accept = std::get_if<Accept>(&message)) terms = accept->terms.fabric;
      if (std::holds_alternative<Start>(message)) {
        paused.count_down();
        resumed.wait();
      }
      return Tap::Fate::pass;
    }

    std::string finish() {
      resumed.count_down();
      return outcome(sent);
    }

    std::latch paused{1};
    std::latch resumed{1};
    FabricTerms terms;
    Tap tap;
    Transfers sent;
    Transfers received;
  };

  const Shape shape{"deepseek-v3.2", 2, 1, 1, 64, 4};
  const Prompt prompt{1, 64, 0, {2}};
  Ends ends{"fabric"};
  Group prefill{shape};
  Group decode{shape};
};

TEST_F(Fabric, APeerCanReadOnlyWhileItHasAnOffer) {
  const std::string content(64, static_cast<char>(kPoison));
  Reader reader(ends.options);
  Paused first(*this, prefill);
  EXPECT_EQ(reader.read(first.terms, first.terms.pages[0]), content);
  ASSERT_EQ(first.finish(), kOk);

  // The second transfer keeps the sender answering.
  Paused second(*this, prefill);
  EXPECT_EQ(reader.read(second.terms, second.terms.pages[0]), content);
  for (const Window& old : {first.terms.pages[0], first.terms.slots}) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "libfabric cannot read from the peer",
                        reader.read(second.terms, old));
  }
  EXPECT_EQ(second.finish(), kOk);
}

TEST_F(Fabric, OnlyShortRunsGoThroughSlots) {
  for (const auto& [preset, tp, frames] :
       {std::tuple("mla", 1, 0), {"deepseek-v3.2", 1, 1}, {"gqa-nhd", 2, 2}, {"gqa-hnd", 2, 0}}) {
    const Group from({preset, 2, 1, 1, 64, 4});
    const Group to({preset, 2, static_cast<std::uint64_t>(tp), 1, 64, 4});
    std::atomic<int> seen = 0;
    const Tap tap(ends.address(), [&](const Message* message) {
      seen += std::holds_alternative<Ready>(*message);
      return Tap::Fate::pass;
    });
    const Transfers sent = from.offer_all(*ends.sender, ends.next_room(), prompt);
    ASSERT_EQ(outcome(to.expect(*ends.receiver, {tap.address()}, ends.rooms, prompt)), kOk);
    EXPECT_EQ(seen, frames) << preset;
  }
}

TEST_F(Fabric, ACallersOwnMemoryIsRegisteredOnlyOnceItIsPrepared) {
  std::string bytes(64 << 10, 'x');
  const auto is_registered = [&](bool prepare) {
    const Plane plane{.name = "k",
                      .row_bytes = 1024,
                      .offset = address_of(bytes.data()),
                      .page_stride = 16 << 10,
                      .token_stride = 1024};
    const Pool pool({.page_tokens = 16, .page_count = 4, .planes = {plane}}, Memory::borrow());
    if (prepare) ends.sender->prepare(pool);
    if (prepare) ends.receiver->prepare(pool);
    std::atomic<bool> in_place = false;
    const Tap tap(ends.address(), [&](const Message* message) {
      if (const auto* accept = std::get_if<Accept>(message))
        in_place = accept->terms.fabric.in_place;
      return Tap::Fate::pass;
    });
    Transfers both;
    both.push_back(ends.sender->offer(pool, {ends.next_room(), 16}));
    both[0].set_pages({0});
    finish(both, 16);
    both.push_back(ends.receiver->expect({tap.address()}, pool, {ends.rooms, 16}, {1}));
    EXPECT_EQ(outcome(both), kOk);
    return in_place.load();
  };
  EXPECT_FALSE(is_registered(false));
  EXPECT_TRUE(is_registered(true));
}

// A cancel strikes while many reads are posted, and the pages are used again at once.
TEST_F(Fabric, NoReadOutlastsARelease) {
  const Case what = with_pools({{"mla", 8}, {"mla", 8}, 4000});
  Group from(what.from);
  Group to(what.to);
  const Prompt pages = place(what.from, 1, what.tokens);
  from.write(pages);
  int cut_short = 0;
  for (int round = 0; round < 12; ++round) {
    Transfers sent = from.offer_all(*ends.sender, ends.next_room(), pages);
    Transfers received = to.expect(*ends.receiver, {ends.address()}, ends.rooms, pages);
    await_match(sent);
    std::this_thread::sleep_for(round * 200us);
    (round % 2 == 0 ? received : sent)[0].cancel();
    cut_short += outcome(received) != kOk;
    ASSERT_EQ(to.wipe(pages), kOk);
    ASSERT_NE(outcome(sent), "it hangs");
    // It drives the same connection, and so would let a forgotten read land.
    ASSERT_EQ(ends.move(prefill, decode, 64), kOk);
    ASSERT_EQ(to.check_untouched(), kOk);
  }
  EXPECT_GT(cut_short, 0);
}

}  // namespace
}  // namespace baton::kv::test
