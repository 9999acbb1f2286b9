#include "baton/base/budget.h"

#include <algorithm>
#include <utility>

namespace baton {
namespace {

constexpr std::size_t kLongestContext = std::size_t{1} << 30;
// About a millisecond's worth.
constexpr std::int64_t kStepsBetweenLooks = 50'000;

Error too_complex(std::string message) {
  return {.kind = ErrorKind::invalid, .message = std::move(message), .code = "request_too_complex"};
}

}  // namespace

// Any part of a body is worth parsing and copying, since it may be an image. Only as much as could
// fit into the context is worth rendering.
Budget::Limits Budget::Limits::of_request(std::size_t body_bytes, std::size_t context_tokens) {
  const auto body = static_cast<std::int64_t>(body_bytes);
  const std::int64_t text = std::max<std::int64_t>(
      8 << 20, 16 * static_cast<std::int64_t>(std::min(context_tokens, kLongestContext)));
  const std::int64_t rendered = std::min(body, text);
  return {.steps = 20'000'000 + body / 2 + 4 * rendered,
          .bytes = (48 << 20) + 5 * body + 7 * rendered,
          .text_bytes = text};
}

Budget::Budget(Limits limits, std::string_view subject)
    : outer_(std::exchange(remaining, {this, 0, limits.bytes})),
      limits_(limits),
      subject_(subject) {}

Budget::Budget(std::size_t body_bytes, const std::atomic<bool>* abandoned, std::int64_t most_steps)
    : Budget(Limits::of_request(body_bytes, kLongestContext), "") {
  limits_.steps = std::min(limits_.steps, most_steps);
  body_bytes_ = body_bytes;
  abandoned_ = abandoned;
}

Budget::~Budget() {
  remaining = outer_;
}

void Budget::fit_to_context(std::size_t context_tokens) {
  if (!is_in_force()) return;
  Budget& budget = *remaining.owner;
  Limits limits = Limits::of_request(budget.body_bytes_, context_tokens);
  limits.steps = std::min(limits.steps, budget.limits_.steps);
  remaining.bytes -= budget.limits_.bytes - limits.bytes;
  budget.limits_ = limits;
  budget.context_tokens_ = context_tokens;
}

std::size_t Budget::max_text_bytes() {
  return is_in_force() ? remaining.owner->limits_.text_bytes : kUnlimited;
}

void Budget::require_text(std::size_t bytes) {
  if (bytes <= max_text_bytes()) return;
  // Clients match on the code and on the words "maximum context length".
  throw OverBudget(
      OverBudget::Cause::text,
      {.kind = ErrorKind::invalid,
       .message = fmt::format("this model's maximum context length is {} tokens and the prompt is "
                              "too long: its text is over the limit of {} bytes",
                              remaining.owner->context_tokens_, max_text_bytes()),
       .code = "context_length_exceeded"});
}

void Budget::draw_steps() {
  if (!is_in_force()) {
    remaining.steps = kUnlimited;
    return;
  }
  Budget& budget = *remaining.owner;
  if (budget.abandoned_ != nullptr && *budget.abandoned_)
    throw OverBudget(OverBudget::Cause::abandoned, client_has_left());
  const std::int64_t spent = budget.steps_spent();
  if (spent > budget.limits_.steps) {
    if (!budget.subject_.empty()) throw_invalid("{} takes too many steps", budget.subject_);
    throw OverBudget(
        OverBudget::Cause::steps,
        too_complex(fmt::format("preparing this request takes more than {} steps, which is the "
                                "limit for a body of {} bytes; send fewer messages or tools",
                                budget.limits_.steps, budget.body_bytes_)));
  }
  remaining.steps = std::min(kStepsBetweenLooks, budget.limits_.steps - spent);
  budget.steps_drawn_ = spent + remaining.steps;
}

void Budget::refuse_memory() {
  if (!is_in_force()) throw std::bad_alloc();
  const Budget& budget = *remaining.owner;
  if (!budget.subject_.empty()) throw_invalid("{} needs too much memory", budget.subject_);
  throw OverBudget(OverBudget::Cause::memory,
                   too_complex(fmt::format("preparing this request takes more than {} bytes of "
                                           "memory, which is the limit for a body of {} bytes",
                                           budget.limits_.bytes, budget.body_bytes_)));
}

}  // namespace baton
