#include "baton/engines/handoff.h"

#include <gtest/gtest.h>

namespace baton::engines {
namespace {

using generation::FinishReason;
using Leg = Handoff::Leg;

Frame prefill_done() {
  return {{7}, 32, FinishReason::length};
}

TEST(Handoff, OutputComesFromDecodeAndTheCacheHitFromPrefill) {
  Handoff handoff(true);
  handoff.on_frame(Leg::decode, {{7, 8}, 2000, FinishReason::stop});
  EXPECT_TRUE(handoff.waits_for_prefill_only());
  handoff.on_frame(Leg::prefill, prefill_done());
  EXPECT_EQ(handoff.new_tokens(), (std::vector<TokenId>{7, 8}));
  EXPECT_EQ(handoff.cached_tokens(), 32U);
  EXPECT_EQ(handoff.ending()->value(), FinishReason::stop);
}

TEST(Handoff, OneLegIsEnoughOnABothWorker) {
  Handoff handoff(false);
  handoff.on_frame(Leg::decode, {{7}, 16, FinishReason::length});
  EXPECT_EQ(handoff.ending()->value(), FinishReason::length);
  EXPECT_EQ(handoff.cached_tokens(), 16U);
}

TEST(Handoff, TheFirstFailureOfEitherLegIsTheCause) {
  for (const Leg first : {Leg::prefill, Leg::decode}) {
    Handoff handoff(true);
    handoff.on_failure(first, {ErrorKind::unreachable, "the cause"});
    handoff.on_failure(first == Leg::prefill ? Leg::decode : Leg::prefill,
                       {ErrorKind::upstream, "aborted"});
    handoff.on_frame(Leg::decode, {{7}, 0, FinishReason::stop});
    EXPECT_EQ(handoff.ending()->error().message, "the cause");
    EXPECT_TRUE(handoff.new_tokens().empty());
  }
}

TEST(Handoff, LosingPrefillAfterTheTransferDoesNoHarm) {
  Handoff handoff(true);
  handoff.on_frame(Leg::decode, {{7}, 16});
  handoff.on_failure(Leg::prefill, {ErrorKind::unreachable, "closed"});
  EXPECT_FALSE(handoff.ending());
  handoff.on_frame(Leg::decode, {{8}, 16, FinishReason::stop});
  EXPECT_TRUE(handoff.ending()->has_value());
}

TEST(Handoff, AnErrorThatPrefillReportsIsNeverACleanFinish) {
  Handoff handoff(true);
  handoff.on_frame(Leg::decode, {{7}, 0, FinishReason::stop});
  handoff.on_failure(Leg::prefill, {ErrorKind::upstream, "Prefill transfer failed"});
  EXPECT_FALSE(handoff.ending()->has_value());
}

TEST(Handoff, CancellingEndsItUnlessItHasEnded) {
  Handoff running(true);
  running.on_frame(Leg::prefill, prefill_done());
  running.cancel();
  EXPECT_EQ(running.ending()->error().kind, ErrorKind::cancelled);

  Handoff finished(false);
  finished.on_frame(Leg::decode, {{7}, 0, FinishReason::stop});
  finished.cancel();
  EXPECT_TRUE(finished.ending()->has_value());
}

}  // namespace
}  // namespace baton::engines
