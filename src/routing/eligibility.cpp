#include "baton/routing/eligibility.h"

#include <algorithm>
#include <climits>

namespace baton::routing {
namespace {

bool can_be_decode_leg(const WorkerSpec& worker) {
  return worker.role == Role::decode || (worker.role == Role::both && worker.takes_handoffs);
}

bool is_pair(const WorkerSpec& prefill, const WorkerSpec& decode) {
  return prefill.role == Role::prefill && can_be_decode_leg(decode) &&
         !mismatch(prefill.layout, decode.layout);
}

// How unlike two pods are. A flag weighs more than the image: with other weights the hand-off would
// succeed, and the reply be wrong.
int distance(const WorkerSpec& prefill, const WorkerSpec& decode) {
  const CacheLayout& first = prefill.layout;
  const CacheLayout& second = decode.layout;
  if (first.image.empty() || second.image.empty()) return 0;
  int sum = first.image == second.image ? 0 : 1;
  for (const auto& [name, value] : first.cache_flags) {
    const auto other = second.cache_flags.find(name);
    if (other != second.cache_flags.end() && other->second != value) sum += 2;
  }
  return sum;
}

// Those among `workers` that are in `set` and not retired, as indexes.
auto members(std::span<const WorkerSpec> workers, const WorkerSet& set) {
  std::vector<std::size_t> indexes;
  for (std::size_t i = 0; i < workers.size(); ++i) {
    if (contains(set, i) && !workers[i].is_retired) indexes.push_back(i);
  }
  return indexes;
}

bool can_continue(const WorkerSpec& prefill, const WorkerSpec& decode, const Demand& demand) {
  return decode.up && is_pair(prefill, decode) && holds(decode, demand);
}

// A fleet has many workers and few layouts. So of the decode workers among `candidates` this keeps
// one for each layout, the one that takes the longest prompts, and no question is asked of each
// pair.
std::vector<const WorkerSpec*> decode_kinds(std::span<const WorkerSpec> workers,
                                            std::span<const std::size_t> candidates) {
  std::vector<const WorkerSpec*> kinds;
  for (const std::size_t i : candidates) {
    const WorkerSpec& worker = workers[i];
    if (!can_be_decode_leg(worker)) continue;
    const auto kind = std::ranges::find(kinds, worker.layout, &WorkerSpec::layout);
    if (kind == kinds.end()) {
      kinds.push_back(&worker);
    } else if (worker.max_prompt_tokens > (*kind)->max_prompt_tokens) {
      *kind = &worker;
    }
  }
  return kinds;
}

// That of the closest pair that is up. No other is used, whatever a request is limited to.
int least_distance(std::span<const WorkerSpec> workers) {
  const auto has_image = [](const WorkerSpec& worker) { return !worker.layout.image.empty(); };
  if (std::ranges::none_of(workers, has_image)) return 0;
  std::vector<std::size_t> up = members(workers, {});
  std::erase_if(up, [&](std::size_t i) { return !workers[i].up; });
  int least = INT_MAX;
  for (const WorkerSpec* decode : decode_kinds(workers, up)) {
    for (const std::size_t i : up) {
      if (is_pair(workers[i], *decode)) least = std::min(least, distance(workers[i], *decode));
    }
  }
  return least;
}

// The workers with which a way through the fleet begins, if only those that `qualify` count.
template <class Qualify>
std::vector<std::size_t> find_starters(std::span<const WorkerSpec> workers,
                                       const WorkerSet& allowed, Qualify qualify) {
  std::vector<std::size_t> found = members(workers, allowed);
  std::erase_if(found, [&](std::size_t i) { return !qualify(workers[i]); });
  const std::vector<const WorkerSpec*> kinds = decode_kinds(workers, found);
  const int farthest = least_distance(workers);
  std::erase_if(found, [&](std::size_t i) {
    const auto pairs = [&](const WorkerSpec* decode) {
      return is_pair(workers[i], *decode) && distance(workers[i], *decode) <= farthest;
    };
    return workers[i].role != Role::both && std::ranges::none_of(kinds, pairs);
  });
  return found;
}

// The limits of the way that takes the longest prompts, up or not, as if it were one worker.
WorkerSpec roomiest_path(std::span<const WorkerSpec> workers, const WorkerSet& allowed) {
  const std::vector<std::size_t> candidates = members(workers, allowed);
  const std::vector<const WorkerSpec*> kinds = decode_kinds(workers, candidates);
  std::optional<WorkerSpec> best;
  const auto offer = [&](const WorkerSpec& first, const WorkerSpec& last) {
    const std::size_t prompt_tokens = std::min(first.max_prompt_tokens, last.max_prompt_tokens);
    if (best && prompt_tokens <= best->max_prompt_tokens) return;
    best = {.max_prompt_tokens = prompt_tokens,
            .context_tokens = std::min(first.context_tokens, last.context_tokens)};
  };
  for (const std::size_t i : candidates) {
    if (workers[i].role == Role::both) offer(workers[i], workers[i]);
    for (const WorkerSpec* decode : kinds) {
      if (is_pair(workers[i], *decode)) offer(workers[i], *decode);
    }
  }
  return *best;
}

Error why_unavailable(std::span<const WorkerSpec> workers) {
  const auto any_up = [&](Role role) {
    return std::ranges::any_of(workers,
                               [&](const WorkerSpec& w) { return w.up && w.role == role; });
  };
  std::string_view cause =
      "no prefill worker and decode worker that are up agree on their cache layout and revision";
  if (!any_up(Role::prefill)) cause = "no prefill worker is up";
  if (!any_up(Role::decode))
    cause = any_up(Role::prefill) ? "no decode worker is up" : "no worker is up";
  return {ErrorKind::unavailable, std::string(cause)};
}

// Clients match on the code and on the words "maximum context length". Claude Code reads the two
// numbers after "prompt is too long".
Error too_long(const WorkerSpec& largest, const Demand& demand) {
  std::string message =
      fmt::format("this model's maximum context length is {} tokens", largest.context_tokens);
  if (demand.prompt_tokens > largest.max_prompt_tokens || !demand.output_tokens) {
    message +=
        fmt::format(" and the prompt is too long: {} tokens > {} maximum", demand.prompt_tokens,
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
  const auto could_hold = [&](const WorkerSpec& worker) { return holds(worker, demand); };
  if (!has_path(workers, demand.allowed, Liveness::up_only) ||
      !find_starters(workers, demand.allowed, could_hold).empty())
    return {ErrorKind::unavailable, "the workers that could serve this request are down"};
  return too_long(roomiest_path(workers, demand.allowed), demand);
}

}  // namespace

std::string CacheLayout::describe() const {
  return fmt::format("{}, pages of {}, KV type {}{}{}", engine, page_size, kv_type,
                     revision.empty() ? "" : ", revision ", revision);
}

std::optional<std::string_view> mismatch(const CacheLayout& prefill, const CacheLayout& decode) {
  if (prefill.engine != decode.engine) return "engine";
  if (prefill.revision != decode.revision) return "revision";
  if (prefill.page_size == 0 || decode.page_size == 0) return std::nullopt;
  if (prefill.kv_type != decode.kv_type) return "KV type";
  if (prefill.any_page_size && decode.any_page_size) return std::nullopt;
  const bool gathers =
      prefill.repages && decode.repages && decode.page_size % prefill.page_size == 0;
  if (prefill.page_size != decode.page_size && !gathers) return "page size";
  return std::nullopt;
}

Result<std::vector<std::size_t>> eligible_workers(std::span<const WorkerSpec> workers,
                                                  const Demand& demand) {
  std::vector<std::size_t> eligible =
      find_starters(workers, demand.allowed,
                    [&](const WorkerSpec& worker) { return worker.up && holds(worker, demand); });
  if (eligible.empty()) return std::unexpected(why_refused(workers, demand));
  return eligible;
}

std::vector<std::size_t> partners(std::span<const WorkerSpec> workers, const WorkerSpec& prefill,
                                  const Demand& demand) {
  std::vector<std::size_t> found = members(workers, demand.allowed);
  std::erase_if(found, [&](std::size_t i) { return !can_continue(prefill, workers[i], demand); });
  // A prefill worker that was eligible when it was chosen must not be left with no partner.
  int least = INT_MAX;
  for (const std::size_t i : found) least = std::min(least, distance(prefill, workers[i]));
  std::erase_if(found, [&](std::size_t i) { return distance(prefill, workers[i]) > least; });
  return found;
}

std::optional<std::size_t> longest_context(std::span<const WorkerSpec> workers) {
  if (!has_path(workers, {}, Liveness::up_only)) return std::nullopt;
  WorkerSet up;
  for (const WorkerSpec& worker : workers) up.push_back(worker.up);
  return roomiest_path(workers, up).context_tokens;
}

bool has_path(std::span<const WorkerSpec> workers, const WorkerSet& allowed, Liveness liveness) {
  return !find_starters(workers, allowed, [&](const WorkerSpec& worker) {
            return worker.up || liveness == Liveness::up_or_down;
          }).empty();
}

}  // namespace baton::routing
