#pragma once

#include <gtest/gtest.h>

#include "baton/routing/router.h"

#include "stored.h"

namespace baton::routing {

using namespace std::chrono_literals;

inline constexpr WorkerId kPrefill = 0;
inline constexpr WorkerId kDecode = 1;
inline constexpr WorkerId kSpare = 2;

inline WorkerSpec spec(Role role, std::size_t ranks, std::size_t context_tokens = 100'000) {
  return {.role = role,
          .ranks = ranks,
          .block_size = role == Role::decode ? std::nullopt : std::optional(kBlock),
          .max_prompt_tokens = context_tokens - 7,
          .context_tokens = context_tokens};
}

inline std::vector<TokenId> operator+(std::vector<TokenId> a, const std::vector<TokenId>& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

// A prefill worker with 4 ranks, a decode worker, and a place for a third.
class Routing : public testing::Test {
 protected:
  // By default nothing is held back, so that a test sees where a request goes at once.
  explicit Routing(Settings settings = {.hold = false}) : router(settings, 3) {
    router.set_up(kPrefill, spec(Role::prefill, 4));
    router.set_up(kDecode, spec(Role::decode, 1));
  }

  // A decision, read as its route.
  struct Routed : Route {
    Decision decision;
  };

  Result<Routed> route(Request request) {
    router.submit(++last_id, std::move(request), now);
    Result<Decision> decision = std::move(router.advance(now).at(0).decision);
    if (!decision) return std::unexpected(decision.error());
    return Routed{decision->route, std::move(*decision)};
  }

  Result<Routed> route(const std::vector<TokenId>& tokens, std::string_view salt = "",
                       std::optional<std::size_t> output_tokens = {}) {
    return route({blocks_of(tokens, salt), output_tokens});
  }

  // Routes a request, lets it finish, and lets its rank cache it.
  std::size_t serve(const std::vector<TokenId>& tokens) {
    const std::size_t rank = *route(tokens)->prefill.rank;
    router.apply(kPrefill, rank, std::vector<KvEvent>{stored(tokens)});
    now += 1min;
    return rank;
  }

  Router router;
  TimePoint now;
  RequestId last_id = 0;
};

}  // namespace baton::routing
