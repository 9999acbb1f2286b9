#include "baton/engines/handoff.h"

#include <gtest/gtest.h>

namespace baton::engines {
namespace {

using generation::FinishReason;

Frame says(std::vector<TokenId> tokens, std::size_t cached = 0) {
  return {.output = {std::move(tokens)}, .cached_tokens = cached};
}

Frame ends(std::vector<TokenId> tokens, std::size_t cached = 0) {
  Frame frame = says(std::move(tokens), cached);
  frame.finish = FinishReason::stop;
  frame.last = true;
  return frame;
}

TEST(Handoff, OutputComesFromDecodeAndTheCacheHitFromPrefill) {
  Handoff handoff(true);
  handoff.on_frame(Role::decode, ends({7, 8}, 2000));
  EXPECT_TRUE(handoff.waits_for_reports());
  handoff.on_frame(Role::prefill, ends({7}, 32));
  EXPECT_EQ(handoff.output().tokens, (std::vector<TokenId>{7, 8}));
  EXPECT_EQ(handoff.cached_tokens(), 32U);
  EXPECT_EQ(handoff.ending()->value(), FinishReason::stop);
}

TEST(Handoff, WaitsForACacheHitThatFollowsTheLastToken) {
  Handoff handoff(false);
  handoff.on_frame(Role::both, {.output = {{7}}, .finish = FinishReason::length});
  EXPECT_TRUE(handoff.waits_for_reports());
  handoff.on_frame(Role::both, {.cached_tokens = 16});
  handoff.on_failure(Role::both, {ErrorKind::unreachable, "closed"});
  EXPECT_EQ(handoff.ending()->value(), FinishReason::length);
  EXPECT_EQ(handoff.cached_tokens(), 16U);
}

TEST(Handoff, AReplyCanEndOnPrefill) {
  Handoff handoff(true);
  Frame frame = ends({7});
  frame.ends_on_prefill = true;
  handoff.on_frame(Role::prefill, frame);
  EXPECT_EQ(handoff.output().tokens, std::vector<TokenId>{7});
  EXPECT_TRUE(handoff.ending()->has_value());
}

TEST(Handoff, TheFirstFailureOfEitherLegIsTheCause) {
  for (const Role first : {Role::prefill, Role::decode}) {
    Handoff handoff(true);
    handoff.on_failure(first, {ErrorKind::unreachable, "the cause"});
    handoff.on_failure(first == Role::prefill ? Role::decode : Role::prefill,
                       {ErrorKind::upstream, "aborted"});
    handoff.on_frame(Role::decode, ends({7}));
    EXPECT_EQ(handoff.ending()->error().message, "the cause");
    EXPECT_TRUE(handoff.output().empty());
  }
}

TEST(Handoff, LosingPrefillAfterTheTransferDoesNoHarm) {
  Handoff handoff(true);
  handoff.on_frame(Role::decode, says({7}));
  handoff.on_failure(Role::prefill, {ErrorKind::unreachable, "closed"});
  EXPECT_FALSE(handoff.ending());
  handoff.on_frame(Role::decode, ends({8}));
  EXPECT_TRUE(handoff.ending()->has_value());
}

TEST(Handoff, AnErrorThatPrefillReportsIsNeverACleanFinish) {
  Handoff handoff(true);
  handoff.on_frame(Role::decode, ends({7}));
  handoff.on_failure(Role::prefill, {ErrorKind::upstream, "Prefill transfer failed"});
  EXPECT_FALSE(handoff.ending()->has_value());
}

TEST(Handoff, CancellingEndsItUnlessItHasEnded) {
  Handoff running(true);
  running.on_frame(Role::prefill, ends({7}));
  running.cancel();
  EXPECT_EQ(running.ending()->error().kind, ErrorKind::cancelled);

  Handoff finished(false);
  finished.on_frame(Role::both, ends({7}));
  finished.cancel();
  EXPECT_TRUE(finished.ending()->has_value());
}

TEST(Handoff, ACacheIsStrandedOnlyIfItEndsBeforeDecodeHasShownAnything) {
  for (const bool cancelled : {true, false}) {
    for (const bool decode_spoke : {true, false}) {
      Handoff handoff(true);
      handoff.on_frame(Role::prefill, {.last = true, .ticket = Ticket{.json = "{}"}});
      if (decode_spoke) handoff.on_frame(Role::decode, says({7}));
      EXPECT_FALSE(handoff.strands_cache());
      if (cancelled) {
        handoff.cancel();
      } else {
        handoff.on_failure(Role::decode, {ErrorKind::unreachable, "closed"});
      }
      EXPECT_EQ(handoff.strands_cache(), !decode_spoke);
    }
  }
}

TEST(Handoff, AReplyWithNoTokensStrandsNoCache) {
  Handoff handoff(true);
  handoff.on_frame(Role::prefill, {.last = true, .ticket = Ticket{.json = "{}"}});
  handoff.on_frame(Role::decode, ends({}));
  EXPECT_TRUE(handoff.ending()->has_value());
  EXPECT_FALSE(handoff.strands_cache());
}

}  // namespace
}  // namespace baton::engines
