#include "handoff.h"

#include <gtest/gtest.h>

namespace baton::dispatch {
namespace {

using engines::Frame;
using engines::Ticket;
using generation::FinishReason;
using Names = std::vector<std::string>;
using enum Role;

Frame says(engines::Output::Tokens tokens, std::size_t cached = 0) {
  return {.output = {std::move(tokens)}, .cached_tokens = cached};
}

Frame ends(engines::Output::Tokens tokens, std::size_t cached = 0) {
  Frame frame = says(std::move(tokens), cached);
  frame.finish = FinishReason::stop;
  frame.last = true;
  return frame;
}

Frame gives_ticket(std::string release = "", std::string contact = "") {
  return {
      .last = true,
      .ticket = Ticket{.json = "{}", .release = std::move(release), .contact = std::move(contact)}};
}

// Those that start or stop a leg, or release a cache.
Names names_of(const Actions& actions) {
  Names names;
  for (const Action& each : actions) {
    if (const auto* start = std::get_if<action::StartLeg>(&each))
      names.push_back(fmt::format("{} {}", start->collect_only ? "collect" : "start", start->leg));
    if (const auto* stop = std::get_if<action::StopLeg>(&each))
      names.push_back(fmt::format("stop {}", stop->leg));
    if (const auto* wait = std::get_if<action::EndCacheWait>(&each);
        wait != nullptr && wait->unfetched)
      names.push_back(fmt::format("release {}", wait->leg));
  }
  return names;
}

// A hand-off that has started, with room for 5 tokens.
struct Started {
  Started(std::initializer_list<Role> roles, bool in_turn = false, std::string contact = "")
      : handoff(plan_of(roles, in_turn, std::move(contact)), {.work = std::make_shared<Work>()}, 5,
                {}) {}

  static Plan plan_of(std::initializer_list<Role> roles, bool in_turn, std::string contact = "") {
    Plan plan;
    for (const Role role : roles) {
      const fleet::Worker worker{.id = plan.size(), .vitals = std::make_shared<fleet::Vitals>()};
      plan.push_back({{std::make_shared<fleet::Worker>(worker)},
                      role,
                      in_turn && !plan.empty() ? std::optional(plan.size() - 1) : std::nullopt});
    }
    plan.back().contact = std::move(contact);
    return plan;
  }

  Names frame(std::size_t leg, Frame given) {
    return names_of(handoff.on_frame(leg, std::move(given), {}));
  }
  Names error(std::size_t leg, ErrorKind kind, std::string message = "") {
    return names_of(handoff.on_error(leg, {{kind, std::move(message)}}, {}));
  }
  Names closed(std::size_t leg) { return names_of(handoff.on_closed(leg)); }
  Names cancel() { return names_of(handoff.on_cancel({})); }

  Handoff handoff;
  Names at_start = names_of(handoff.on_start({}));
};

TEST(Handoff, OutputComesFromDecodeAndTheCacheHitFromPrefill) {
  Started pair({prefill, decode});
  EXPECT_EQ(pair.at_start, (Names{"start 0", "start 1"}));
  pair.frame(1, ends({7, 8}, 2000));
  EXPECT_FALSE(pair.handoff.has_progress());
  pair.frame(0, ends({7}, 32));
  const Progress news = pair.handoff.take_progress();
  EXPECT_EQ(news.output.tokens, (engines::Output::Tokens{7, 8}));
  EXPECT_EQ(news.cached_tokens, 32U);
  EXPECT_EQ(news.finish, FinishReason::stop);
}

TEST(HandoffAhead, DecodeStartsAtOnceAndOnlyOnce) {
  Started pair({prefill, decode}, true, "here");
  EXPECT_EQ(pair.at_start, (Names{"start 0", "start 1"}));
  EXPECT_EQ(pair.frame(0, gives_ticket("drop", "here")), Names{});
  EXPECT_EQ(pair.frame(1, ends({7})), Names{});
  EXPECT_EQ(pair.handoff.take_progress().finish, FinishReason::stop);
}

TEST(HandoffAhead, ACacheThatDecodeWasNotToldOfIsReleasedOnceDecodeAnswers) {
  Frame anew = gives_ticket("drop", "here");
  anew.ticket->is_unannounced = true;
  for (const Frame& reply : {anew, gives_ticket("drop", "there")}) {
    Started pair({prefill, decode}, true, "here");
    pair.frame(1, says({5}));
    EXPECT_EQ(pair.frame(0, reply), Names{"release 0"});
  }

  Started later({prefill, decode}, true, "here");
  EXPECT_EQ(later.frame(0, anew), Names{});
  EXPECT_EQ(later.frame(1, says({5})), Names{"release 0"});

  Started called_again({prefill, decode}, true, "here");
  called_again.frame(0, anew);
  called_again.error(1, ErrorKind::upstream);
  called_again.closed(1);
  EXPECT_EQ(called_again.frame(1, says({5})), Names{});
}

TEST(HandoffAhead, ADecodeThatFailsBeforeItsTurnWaitsForIt) {
  Started pair({prefill, decode}, true, "here");
  EXPECT_EQ(pair.error(1, ErrorKind::unreachable), Names{"stop 1"});
  EXPECT_EQ(pair.closed(1), Names{});
  EXPECT_FALSE(pair.handoff.has_progress());
  EXPECT_EQ(pair.frame(0, gives_ticket("drop", "here")), Names{"start 1"});
  EXPECT_EQ(pair.error(1, ErrorKind::upstream), (Names{"stop 1", "release 0"}));
  EXPECT_EQ(pair.handoff.take_progress().failure->reporter, 1U);
}

TEST(HandoffAhead, AfterItsTurnOnlyAFailedLoadIsTriedAgain) {
  Started failed({prefill, decode}, true, "here");
  failed.frame(0, gives_ticket("drop", "here"));
  EXPECT_EQ(failed.error(1, ErrorKind::upstream), Names{"stop 1"});
  EXPECT_EQ(failed.closed(1), Names{"start 1"});

  Started dead({prefill, decode}, true, "here");
  dead.frame(0, gives_ticket("drop", "here"));
  EXPECT_EQ(dead.error(1, ErrorKind::unreachable), (Names{"stop 1", "release 0"}));
}

TEST(HandoffAhead, AnotherContactRecallsDecodeAndDropsWhatItStillSays) {
  Started pair({prefill, decode}, true, "here");
  EXPECT_EQ(pair.frame(0, gives_ticket("drop", "there")), Names{"stop 1"});
  pair.frame(1, says({5}));
  EXPECT_EQ(pair.closed(1), Names{"start 1"});
  pair.frame(1, ends({7}));
  EXPECT_EQ(pair.handoff.take_progress().output.tokens, engines::Output::Tokens{7});
}

TEST(HandoffAhead, AClientThatLeavesDuringARecallFreesPrefill) {
  Started pair({prefill, decode}, true, "here");
  pair.frame(0, gives_ticket("drop", "there"));
  EXPECT_EQ(pair.cancel(), Names{"release 0"});
  EXPECT_EQ(pair.closed(1), Names{});
}

TEST(HandoffAhead, PrefillsFailureIsNotLaidOnADecodeThatWaitsForIt) {
  Started pair({prefill, decode}, true, "here");
  EXPECT_EQ(pair.error(0, ErrorKind::upstream), (Names{"stop 0", "stop 1"}));
  EXPECT_FALSE(pair.handoff.take_progress().failure->partner()->last_heard);
}

TEST(Handoff, APlanMayHaveALegBeforeItsPair) {
  Started three({prefill, prefill, decode}, true);
  EXPECT_EQ(three.at_start, Names{"start 0"});
  EXPECT_EQ(three.frame(0, {.cached_tokens = 1, .last = true}), Names{"start 1"});
  Frame ticket = gives_ticket();
  ticket.cached_tokens = 64;
  EXPECT_EQ(three.frame(1, ticket), Names{"start 2"});
  three.frame(2, ends({7}, 2000));
  const Progress news = three.handoff.take_progress();
  EXPECT_EQ(news.cached_tokens, 64U);
  EXPECT_TRUE(news.finish);
}

TEST(Handoff, WaitsForACacheHitThatFollowsTheLastToken) {
  Started alone({both});
  alone.frame(0, {.output = {{7}}, .finish = FinishReason::length});
  EXPECT_TRUE(alone.handoff.awaits_reports());
  alone.frame(0, {.cached_tokens = 16});
  alone.error(0, ErrorKind::unreachable);
  const Progress news = alone.handoff.take_progress();
  EXPECT_EQ(news.finish, FinishReason::length);
  EXPECT_EQ(news.cached_tokens, 16U);
}

TEST(Handoff, ReportsThatAreOverdueAreGivenUp) {
  Started pair({prefill, decode});
  pair.frame(1, ends({7}));
  EXPECT_EQ(names_of(pair.handoff.on_reports_overdue()), Names{"stop 0"});
  EXPECT_TRUE(pair.handoff.take_progress().finish);
}

TEST(Handoff, AReplyCanEndOnPrefill) {
  Started pair({prefill, decode}, true);
  Frame frame = ends({7});
  frame.ends_on_prefill = true;
  EXPECT_EQ(pair.frame(0, frame), Names{});
  const Progress news = pair.handoff.take_progress();
  EXPECT_EQ(news.output.tokens, engines::Output::Tokens{7});
  EXPECT_TRUE(news.finish);
}

TEST(Handoff, AWorkerThatRunsPastTheLimitIsCutOff) {
  Started alone({both});
  alone.frame(0, says({1, 2, 3}));
  EXPECT_EQ(alone.frame(0, says({4, 5, 6})), Names{"stop 0"});
  const Progress news = alone.handoff.take_progress();
  EXPECT_EQ(news.output.tokens, (engines::Output::Tokens{1, 2, 3, 4, 5}));
  EXPECT_EQ(news.finish, FinishReason::length);
}

TEST(Handoff, AnOverrunInTheLastFrameStillWaitsForPrefillsHit) {
  Started pair({prefill, decode});
  EXPECT_EQ(pair.frame(1, ends({1, 2, 3, 4, 5, 6}, 20)), Names{});
  pair.frame(0, ends({1}, 3));
  const Progress news = pair.handoff.take_progress();
  EXPECT_EQ(news.output.tokens.size(), 5U);
  EXPECT_EQ(news.cached_tokens, 3U);
  EXPECT_EQ(news.finish, FinishReason::length);
}

TEST(Handoff, TheFirstFailureOfEitherLegIsTheCause) {
  for (const std::size_t first : {0, 1}) {
    Started pair({prefill, decode});
    EXPECT_EQ(pair.error(first, ErrorKind::unreachable, "the cause"), (Names{"stop 0", "stop 1"}));
    pair.error(1 - first, ErrorKind::upstream, "aborted");
    pair.frame(1, ends({7}));
    const Progress news = pair.handoff.take_progress();
    EXPECT_TRUE(news.error->message.ends_with("the cause"));
    EXPECT_EQ(news.failure->reporter, first);
    EXPECT_TRUE(news.output.empty());
  }
}

TEST(Handoff, LosingPrefillAfterTheTransferDoesNoHarm) {
  Started pair({prefill, decode});
  pair.frame(1, says({7}));
  EXPECT_EQ(pair.error(0, ErrorKind::unreachable), Names{});
  pair.frame(1, ends({8}));
  EXPECT_TRUE(pair.handoff.take_progress().finish);
}

TEST(Handoff, AnErrorThatPrefillReportsIsNeverACleanFinish) {
  Started pair({prefill, decode});
  pair.frame(1, ends({7}));
  pair.error(0, ErrorKind::upstream);
  const Progress news = pair.handoff.take_progress();
  EXPECT_TRUE(news.error);
  EXPECT_TRUE(news.output.empty());
}

TEST(Handoff, CancellingEndsItUnlessItHasEnded) {
  Started running({prefill, decode});
  running.frame(0, ends({7}));
  EXPECT_EQ(running.cancel(), Names{"stop 1"});
  EXPECT_EQ(running.handoff.take_progress().error->kind, ErrorKind::cancelled);

  Started finished({both});
  finished.frame(0, ends({7}));
  EXPECT_EQ(finished.cancel(), Names{});
  EXPECT_TRUE(finished.handoff.take_progress().finish);
}

TEST(Handoff, ACacheIsReleasedOnlyIfItEndsBeforeDecodeHasShownAnything) {
  for (const bool cancelled : {true, false}) {
    for (const bool decode_spoke : {true, false}) {
      Started pair({prefill, decode}, true);
      EXPECT_EQ(pair.frame(0, gives_ticket("{}")), Names{"start 1"});
      if (decode_spoke) pair.frame(1, says({7}));
      EXPECT_EQ(cancelled ? pair.cancel() : pair.error(1, ErrorKind::unreachable),
                (decode_spoke ? Names{"stop 1"} : Names{"stop 1", "release 0"}));
    }
  }
}

TEST(Handoff, ATicketThatComesTooLateIsReleasedOrCollected) {
  for (const bool takes_a_release : {true, false}) {
    Started pair({prefill, decode}, true);
    pair.cancel();
    EXPECT_EQ(pair.frame(0, gives_ticket(takes_a_release ? "{}" : "")).at(0),
              takes_a_release ? "release 0" : "collect 1");
  }
}

TEST(Handoff, AReplyWithNoTokensLeavesNoCacheToRelease) {
  Started pair({prefill, decode}, true);
  pair.frame(0, gives_ticket("{}"));
  EXPECT_EQ(pair.frame(1, ends({})), Names{});
  EXPECT_TRUE(pair.handoff.take_progress().finish);
}

TEST(HandoffDeathTest, ABrokenInvariantEndsATest) {
  Started pair({prefill, decode}, true);
  EXPECT_DEATH(pair.frame(1, says({7})), "only a leg that is open");
}

}  // namespace
}  // namespace baton::dispatch
