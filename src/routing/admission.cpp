#include "baton/routing/admission.h"

#include <algorithm>

namespace baton::routing {
namespace {

bool holds(const WorkerSpec& worker, const Demand& demand) {
  return demand.prompt_tokens <= worker.max_prompt_tokens &&
         demand.prompt_tokens + demand.output_tokens.value_or(1) <= worker.context_tokens;
}

bool is_pair(const WorkerSpec& prefill, const WorkerSpec& decode) {
  return prefill.role == Role::prefill && decode.role == Role::decode &&
         prefill.layout == decode.layout;
}

// The limits of each way through the fleet, as if it were one worker, up or not.
std::vector<WorkerSpec> paths(std::span<const WorkerSpec> workers) {
  std::vector<WorkerSpec> found;
  for (const WorkerSpec& first : workers) {
    if (first.role == Role::both) found.push_back(first);
    for (const WorkerSpec& second : workers) {
      if (!is_pair(first, second)) continue;
      found.push_back(
          {.max_prompt_tokens = std::min(first.max_prompt_tokens, second.max_prompt_tokens),
           .context_tokens = std::min(first.context_tokens, second.context_tokens),
           .up = first.up && second.up});
    }
  }
  return found;
}

Error why_unavailable(std::span<const WorkerSpec> workers) {
  const auto any_up = [&](Role role) {
    return std::ranges::any_of(workers,
                               [&](const WorkerSpec& w) { return w.up && w.role == role; });
  };
  std::string_view cause =
      "no prefill worker and decode worker that are up agree on their cache layout";
  if (!any_up(Role::prefill)) cause = "no prefill worker is up";
  if (!any_up(Role::decode))
    cause = any_up(Role::prefill) ? "no decode worker is up" : "no worker is up";
  return {ErrorKind::unavailable, std::string(cause)};
}

// Clients match on the code and on the words "maximum context length".
Error too_long(const WorkerSpec& largest, const Demand& demand) {
  std::string message =
      fmt::format("this model's maximum context length is {} tokens", largest.context_tokens);
  if (demand.prompt_tokens > largest.max_prompt_tokens || !demand.output_tokens) {
    message += fmt::format(" and the prompt is too long: it has {} tokens, and the limit is {}",
                           demand.prompt_tokens,
                           std::min(largest.max_prompt_tokens, largest.context_tokens - 1));
  } else {
    message += fmt::format(", but you requested {} ({} in the prompt and {} for the completion)",
                           demand.prompt_tokens + *demand.output_tokens, demand.prompt_tokens,
                           *demand.output_tokens);
  }
  return {.kind = ErrorKind::invalid, .message = message, .code = "context_length_exceeded"};
}

Error why_refused(std::span<const WorkerSpec> workers, const Demand& demand) {
  const std::vector<WorkerSpec> all = paths(workers);
  if (std::ranges::none_of(all, &WorkerSpec::up)) return why_unavailable(workers);
  if (std::ranges::any_of(all, [&](const WorkerSpec& path) { return holds(path, demand); })) {
    return {ErrorKind::unavailable, "the workers that could hold this request are down"};
  }
  return too_long(*std::ranges::max_element(all, {}, &WorkerSpec::max_prompt_tokens), demand);
}

}  // namespace

bool can_continue(const WorkerSpec& prefill, const WorkerSpec& decode, const Demand& demand) {
  return decode.up && is_pair(prefill, decode) && holds(decode, demand);
}

Result<std::vector<std::size_t>> admit(std::span<const WorkerSpec> workers, const Demand& demand) {
  std::vector<std::size_t> admitted;
  for (std::size_t i = 0; i < workers.size(); ++i) {
    const WorkerSpec& first = workers[i];
    const auto continues = [&](const WorkerSpec& other) {
      return can_continue(first, other, demand);
    };
    if (first.up && holds(first, demand) &&
        (first.role == Role::both || std::ranges::any_of(workers, continues))) {
      admitted.push_back(i);
    }
  }
  if (admitted.empty()) return std::unexpected(why_refused(workers, demand));
  return admitted;
}

}  // namespace baton::routing
