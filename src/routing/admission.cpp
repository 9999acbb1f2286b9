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
         !mismatch(prefill.layout, decode.layout);
}

bool contains(const WorkerSet& set, std::size_t worker) {
  return worker >= set.size() || set[worker];
}

// Those among `workers` that are in `set`, as indexes.
auto members(std::span<const WorkerSpec> workers, const WorkerSet& set) {
  std::vector<std::size_t> indexes;
  for (std::size_t i = 0; i < workers.size(); ++i) {
    if (contains(set, i)) indexes.push_back(i);
  }
  return indexes;
}

bool can_continue(const WorkerSpec& prefill, const WorkerSpec& decode, const Demand& demand) {
  return decode.up && is_pair(prefill, decode) && holds(decode, demand);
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
  if (!has_path(workers, {}, Liveness::up_only)) return why_unavailable(workers);
  std::vector<WorkerSpec> allowed;
  for (const std::size_t i : members(workers, demand.allowed)) allowed.push_back(workers[i]);
  const std::vector<WorkerSpec> all = paths(allowed);
  if (std::ranges::none_of(all, &WorkerSpec::up) ||
      std::ranges::any_of(all, [&](const WorkerSpec& path) { return holds(path, demand); })) {
    return {ErrorKind::unavailable, "the workers that could serve this request are down"};
  }
  return too_long(*std::ranges::max_element(all, {}, &WorkerSpec::max_prompt_tokens), demand);
}

}  // namespace

std::string CacheLayout::describe() const {
  return fmt::format("{}, pages of {}, KV type {}", engine, page_size, kv_type);
}

std::optional<std::string_view> mismatch(const CacheLayout& prefill, const CacheLayout& decode) {
  if (prefill.engine != decode.engine) return "engine";
  if (prefill.page_size == 0 || decode.page_size == 0) return std::nullopt;
  if (prefill.kv_type != decode.kv_type) return "KV type";
  if (prefill.any_page_size && decode.any_page_size) return std::nullopt;
  const bool gathers =
      prefill.repages && decode.repages && decode.page_size % prefill.page_size == 0;
  if (prefill.page_size != decode.page_size && !gathers) return "page size";
  return std::nullopt;
}

Result<std::vector<std::size_t>> admit(std::span<const WorkerSpec> workers, const Demand& demand) {
  const std::vector<std::size_t> allowed = members(workers, demand.allowed);
  std::vector<std::size_t> decoders = allowed;
  std::erase_if(decoders, [&](std::size_t i) { return workers[i].role != Role::decode; });
  std::vector<std::size_t> admitted;
  for (const std::size_t i : allowed) {
    const WorkerSpec& first = workers[i];
    const auto continues = [&](std::size_t other) {
      return can_continue(first, workers[other], demand);
    };
    if (!first.up || first.role == Role::decode || !holds(first, demand)) continue;
    if (first.role == Role::both || std::ranges::any_of(decoders, continues)) admitted.push_back(i);
  }
  if (admitted.empty()) return std::unexpected(why_refused(workers, demand));
  return admitted;
}

std::vector<std::size_t> partners(std::span<const WorkerSpec> workers, const WorkerSpec& prefill,
                                  const Demand& demand) {
  std::vector<std::size_t> found = members(workers, demand.allowed);
  std::erase_if(found, [&](std::size_t i) { return !can_continue(prefill, workers[i], demand); });
  return found;
}

bool has_path(std::span<const WorkerSpec> workers, const WorkerSet& allowed, Liveness liveness) {
  std::vector<std::size_t> usable = members(workers, allowed);
  if (liveness == Liveness::up_only)
    std::erase_if(usable, [&](std::size_t i) { return !workers[i].up; });
  return std::ranges::any_of(usable, [&](std::size_t first) {
    const auto pairs = [&](std::size_t second) { return is_pair(workers[first], workers[second]); };
    return workers[first].role == Role::both || std::ranges::any_of(usable, pairs);
  });
}

}  // namespace baton::routing
