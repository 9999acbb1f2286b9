#include "admission.h"

namespace baton::request {
namespace {

std::unexpected<Error> rate_limited(std::string message, Duration wait) {
  return std::unexpected(
      Error{.kind = ErrorKind::rate_limited,
            .message = std::move(message),
            .code = "rate_limit_exceeded",
            .retry_after_s = 1 + static_cast<int>(std::min(to_seconds(wait), 86400.0))});
}

}  // namespace

Result<> Admission::take(std::size_t choices, std::size_t prompt_tokens, TimePoint now) {
  const Result<> taken = take_choices(choices);
  return taken ? take_tokens(prompt_tokens, now) : taken;
}

Result<> Admission::take_choices(std::size_t count) {
  const std::size_t limit = tenant_.running.limit();
  if (count > limit) {
    return std::unexpected(Error{
        ErrorKind::invalid,
        fmt::format("'n' gives {} choices, and this key may run {} at once", count, limit), "n"});
  }
  if (!of_tenant_.grow_to(count))
    return rate_limited(fmt::format("this key may run {} requests at once", limit), {});
  if (!of_server_.grow_to(count, /*is_bulk=*/count > 1))
    return fail(ErrorKind::unavailable, "the server is overloaded: its queue is full");
  return {};
}

Result<> Admission::take_tokens(std::size_t count, TimePoint now) {
  if (!tenant_.tokens) return {};
  if (const auto wait = tenant_.tokens->take(static_cast<double>(count), now)) {
    return rate_limited(fmt::format("this key has used its {} tokens a minute",
                                    *tenant_.settings.tokens_per_minute),
                        *wait);
  }
  tokens_taken_ = count;
  return {};
}

void Admission::settle_tokens(std::size_t used, TimePoint now) {
  if (tenant_.tokens)
    tenant_.tokens->add(static_cast<double>(tokens_taken_) - static_cast<double>(used), now);
}

}  // namespace baton::request
