// Every byte arrives where the oracle puts it, over each transport.

#include <thread>

#include <gtest/gtest.h>

#include "support/ends.h"

namespace baton::kv::test {
namespace {

using namespace std::chrono_literals;

class Placing : public testing::TestWithParam<std::string> {
 protected:
  // Small slots, so that a short prompt has many frames.
  Ends ends{GetParam(), {.slot_bytes = 64 << 10}};
};

TEST_P(Placing, EveryLayoutBetweenAnyParallelAndPageSizes) {
  for (const Case& what : sweep(ends.prefill_place.devices.empty() ? 60 : 20)) {
    ASSERT_EQ(ends.move(what), kOk) << what.describe();
  }
}

TEST_P(Placing, AChunkArrivesWithItsIndexerWhileTheNextIsComputed) {
  const Shape shape{"deepseek-v3.2", 2, 1, 1, 64, 8};
  Group prefill(shape, ends.prefill_place);
  Group decode(shape, ends.decode_place);
  const Prompt source = place(shape, 1, 300);
  const Prompt target = place(shape, 1, 300);
  Prompt chunk = source;
  chunk.tokens = 100;
  prefill.write(chunk);

  Transfers sent = prefill.offer(*ends.sender, 1, source);
  const Transfers received = decode.expect(*ends.receiver, {ends.address()}, 1, target);
  await_match(sent);
  sent[0].mark_ready(100);
  EXPECT_FALSE(received[0].released(500ms));
  sent[0].cancel();

  EXPECT_EQ(outcome(received), "the peer gave up: the request was cancelled");
  chunk.pages = target.pages;
  EXPECT_EQ(decode.take(chunk), kOk);
}

TEST_P(Placing, ALayerArrivesWhileTheNextIsComputed) {
  const Shape shape{"deepseek-v3.2", 2, 1, 1, 64, 8};
  Group prefill(shape, ends.prefill_place);
  Group decode(shape, ends.decode_place);
  const Prompt prompt = place(shape, 1, 300);
  prefill.write(prompt);
  Transfers sent = prefill.offer(*ends.sender, 1, prompt);
  const Transfers received = decode.expect(*ends.receiver, {ends.address()}, 1, prompt);
  await_match(sent);
  const auto last_token = [&](const Group& group) {
    std::vector<std::byte> rows(group.pools()[0].layout().bytes_per_row());
    group.pools()[0].read_tokens(prompt.pages, 299, 300, rows);
    return rows;
  };
  std::vector<std::byte> first_layer = last_token(prefill);
  std::fill(first_layer.begin() + std::ssize(first_layer) / 2, first_layer.end(), kPoison);

  sent[0].mark_ready(100);
  sent[0].mark_layers_ready(300, 1);
  // The transfer may be writing, so the pages are looked at only after it has ended.
  EXPECT_FALSE(received[0].released(500ms));
  sent[0].cancel();
  EXPECT_EQ(outcome(received), "the peer gave up: the request was cancelled");
  EXPECT_EQ(last_token(decode), first_layer);
}

TEST_P(Placing, LayersAndChunksMayBecomeReadyInAnySteps) {
  const Case what{{"gqa-nhd", 5, 2, 2, 16, 20}, {"gqa-nhd", 5, 1, 1, 64, 5}, 250, 64};
  Group prefill(what.from, ends.prefill_place);
  Group decode(what.to, ends.decode_place);
  const Prompt source = place(what.from, 1, what.tokens);
  const Prompt target = place(what.to, 1, what.tokens, what.first_token);
  prefill.write(source);
  Transfers sent = prefill.offer(*ends.sender, 1, source);
  const Transfers received = decode.expect(*ends.receiver, {ends.address()}, 1, target);
  await_match(sent);
  for (const std::uint64_t tokens : {50, 131, 250}) {
    for (const std::uint64_t layers : {1, 2, 4}) {
      for (Transfer& offer : sent) offer.mark_layers_ready(tokens, layers);
      std::this_thread::sleep_for(3ms);
    }
    for (Transfer& offer : sent) offer.mark_ready(tokens);
  }
  finish(sent, what.tokens);
  EXPECT_EQ(outcome(received), kOk);
  EXPECT_EQ(decode.take(target), kOk);
}

TEST_P(Placing, ChunksMayEndInsideAPage) {
  const Case what{{"gqa-hnd", 2, 2, 1, 16, 20}, {"gqa-nhd", 2, 1, 1, 64, 5}, 250, 64};
  Group prefill(what.from, ends.prefill_place);
  Group decode(what.to, ends.decode_place);
  const Prompt source = place(what.from, 1, what.tokens);
  const Prompt target = place(what.to, 1, what.tokens, what.first_token);
  prefill.write(source);
  Transfers sent = prefill.offer(*ends.sender, 1, source);
  const Transfers received = decode.expect(*ends.receiver, {ends.address()}, 1, target);
  await_match(sent);
  for (std::uint64_t tokens = 0; tokens < what.tokens; tokens += 37) {
    for (Transfer& offer : sent) offer.mark_ready(tokens);
    std::this_thread::sleep_for(5ms);
  }
  finish(sent, what.tokens);
  EXPECT_EQ(outcome(received), kOk);
  EXPECT_EQ(decode.take(target), kOk);
}

TEST_P(Placing, RequestsThatRunTogetherKeepTheirOwnBytes) {
  constexpr int kRequests = 12;
  const Shape shape{"deepseek-v3.2", 2, 1, 1, 64, 5};
  std::vector<Group> decodes;
  std::vector<Prompt> targets;
  std::vector<Transfers> sent;
  std::vector<Transfers> received;
  for (int room = 0; room < kRequests; ++room) {
    Group prefill(shape, ends.prefill_place);
    const Prompt source = place(shape, room, 300);
    prefill.write(source);
    sent.push_back(prefill.offer(*ends.sender, room, source));
    targets.push_back(place(shape, room, 300));
    decodes.emplace_back(shape, ends.decode_place);
    received.push_back(
        decodes.back().expect(*ends.receiver, {ends.address()}, room, targets[room]));
  }
  for (Transfers& offers : sent) finish(offers, 300);
  for (int room = 0; room < kRequests; ++room) {
    EXPECT_EQ(outcome(received[room]), kOk);
    EXPECT_EQ(decodes[room].take(targets[room]), kOk);
  }
}

// SGLang's "Deepseek3.2 PD 128k indexer cache transfer error". Decode is DP-attention 16, where one
// rank owns the request.
TEST_P(Placing, TheReportedCrash) {
  const Case crash = reported_crash(2);
  Ends roomy(GetParam());
  roomy.prefill_place.share_copies = true;
  Group prefill(crash.from, roomy.prefill_place);
  Group decode(crash.to, roomy.decode_place);
  Shape too_small = crash.to;
  too_small.page_count = 1500;
  Group small_decode(too_small, roomy.decode_place);

  const std::uint64_t room = roomy.next_room();
  const Transfers sent = prefill.offer_all(*roomy.sender, room, place(crash.from, 1, 131'000));
  const std::string cause = "131000 tokens do not fit a pool of 96000";
  EXPECT_EQ(outcome(small_decode.expect(*roomy.receiver, {roomy.address()}, room,
                                        place(crash.to, 1, 131'000))),
            cause);
  EXPECT_EQ(outcome(sent), "the peer gave up: " + cause);
  EXPECT_EQ(small_decode.check_untouched(), kOk);

  EXPECT_EQ(roomy.move(prefill, small_decode, 1000), kOk);
  EXPECT_EQ(roomy.move(prefill, decode, 131'000), kOk);
}

INSTANTIATE_TEST_SUITE_P(, Placing, testing::ValuesIn(modes()),
                         [](const auto& info) { return info.param; });

TEST(HugePools, OffsetsPassFourGiB) {
  const Shape shape{"deepseek-v3.2-bf16", 2, 1, 1, 64, 70'000};
  for (const char* transport : {"tcp", "shm"}) {
    Ends ends(transport);
    ends.prefill_place.sparse = ends.decode_place.sparse = true;
    EXPECT_EQ(ends.move({shape, shape, 3000}), kOk);
  }
}

}  // namespace
}  // namespace baton::kv::test
