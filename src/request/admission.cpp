#include "admission.h"

#include "baton/net/wakeup.h"

namespace baton::request {
namespace {

// A request that finds this router's part of a shared limit used up is not refused at once, since
// the tenant may be well within the whole. Routers take a few exchanges to divide it anew.
constexpr auto kRedivisionTime = std::chrono::milliseconds(500);
constexpr auto kRedivisionPoll = std::chrono::milliseconds(10);

Error rate_limited(std::string message, Duration wait) {
  return {.kind = ErrorKind::rate_limited,
          .message = std::move(message),
          .code = "rate_limit_exceeded",
          .retry_after_s = 1 + static_cast<int>(to_seconds(wait))};
}

}  // namespace

net::Task<Result<>> Admission::take(std::size_t choices, std::optional<std::size_t> prompt_tokens) {
  const TimePoint start = Clock::now();
  for (TimePoint now = start;; now = Clock::now()) {
    std::optional<Refusal> refusal = take_choices(choices);
    if (!refusal && prompt_tokens) refusal = take_tokens(*prompt_tokens, now);
    if (!refusal) co_return Result<>();
    if (refusal->is_final || !tenant_.use->is_shared() || now - start >= kRedivisionTime)
      co_return std::unexpected(std::move(refusal->error));
    net::Wakeup timer;
    co_await timer.wait_for(kRedivisionPoll);
  }
}

std::optional<Admission::Refusal> Admission::take_choices(std::size_t count) {
  const limits::Limits& limits = tenant_.settings.limits;
  if (count > limits.concurrency) {
    return Refusal{{ErrorKind::invalid,
                    fmt::format("'n' gives {} choices, and this key may run {} at once", count,
                                limits.concurrency),
                    "n"}};
  }
  if (!of_tenant_.grow_to(count, limits)) {
    return Refusal{
        rate_limited(fmt::format("this key may run {} requests at once", limits.concurrency), {}),
        /*is_final=*/false};
  }
  if (!of_server_.grow_to(count, /*is_bulk=*/count > 1))
    return Refusal{{ErrorKind::unavailable, "the server is overloaded: its queue is full"}};
  return std::nullopt;
}

std::optional<Admission::Refusal> Admission::take_tokens(std::size_t count, TimePoint now) {
  const limits::Limits& limits = tenant_.settings.limits;
  if (const auto wait = tenant_.use->take_tokens(count, limits, now)) {
    return Refusal{rate_limited(fmt::format("this key has used its {} tokens a minute",
                                            *limits.tokens_per_minute),
                                *wait),
                   /*is_final=*/*wait > Duration::zero()};
  }
  tokens_taken_ = count;
  return std::nullopt;
}

void Admission::settle_tokens(std::size_t used, TimePoint now) {
  tenant_.use->add_tokens(static_cast<double>(used) - static_cast<double>(tokens_taken_),
                          tenant_.settings.limits, now);
}

}  // namespace baton::request
