#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "baton/base/error.h"
#include "baton/base/role.h"

namespace baton::routing {

// The values of those of an engine's flags on which prefill and decode must agree, such as "model".
// One that is missing agrees with any.
using CacheFlags = std::map<std::string, std::string>;

// How a worker keeps its cache, as far as a hand-off depends on it.
struct CacheLayout {
  std::string engine;
  std::string kv_type;
  std::size_t page_size = 1;   // 0 if neither it nor the KV type is known yet
  bool repages = false;        // its transfer can gather small pages into larger ones
  bool any_page_size = false;  // it can do so between any two sizes
  std::string revision;        // of its deployment, since two may transfer in different formats
  // Of a pod that names no revision. Pairs agree in these as far as any pair that is up does.
  std::string image;
  CacheFlags cache_flags;

  bool operator==(const CacheLayout&) const = default;
  std::string describe() const;
};

// The property that keeps `prefill` from handing its cache to `decode`, if there is one.
std::optional<std::string_view> mismatch(const CacheLayout& prefill, const CacheLayout& decode);

struct WorkerSpec {
  Role role = Role::both;
  std::size_t ranks = 1;
  bool pinnable = true;                   // a request can name its rank
  std::optional<std::size_t> block_size;  // none if its cache is unknown to us
  bool events_show_salt = true;
  std::size_t max_prompt_tokens = 0;
  std::size_t context_tokens = 0;  // prompt and output together
  CacheLayout layout;
  bool has_events = true;          // if not, its cache is modelled
  bool hides_checkpoints = false;  // its model is hybrid, and its events show only full attention
  // Of each rank, where the worker tells them.
  std::optional<std::size_t> capacity_tokens;
  std::optional<std::size_t> max_running;
  std::size_t pipeline_stages = 1;
  bool computes_prompts = false;  // though it is a decode worker
  bool takes_handoffs = false;    // though it is a `both` worker
  bool shares_prefixes = false;   // it fetches them from workers of its layout, and lends its own
  bool deterministic = false;     // so it takes no prefix from a worker that is not
  bool up = false;
  bool is_retired = false;  // it will not come up again
};

// By a worker's index. It holds all those past its end, so an empty one holds all.
using WorkerSet = std::vector<bool>;

inline bool contains(const WorkerSet& set, std::size_t worker) {
  return worker >= set.size() || set[worker];
}

struct Demand {
  std::size_t prompt_tokens = 0;
  std::optional<std::size_t> output_tokens;  // none if it takes whatever room is left
  WorkerSet allowed;
};

inline bool holds(const WorkerSpec& worker, const Demand& demand) {
  return demand.prompt_tokens <= worker.max_prompt_tokens &&
         demand.prompt_tokens + demand.output_tokens.value_or(1) <= worker.context_tokens;
}

// The indexes of the workers that can start the request: `both` workers that hold it, and prefill
// workers that hold it along with some decode worker. If there are none, the error says why.
Result<std::vector<std::size_t>> eligible_workers(std::span<const WorkerSpec> workers,
                                                  const Demand& demand);

// The indexes of the workers that can take the request over from `prefill`.
std::vector<std::size_t> partners(std::span<const WorkerSpec> workers, const WorkerSpec& prefill,
                                  const Demand& demand);

// Of the roomiest way through the workers that are up, if there is one.
std::optional<std::size_t> longest_context(std::span<const WorkerSpec> workers);

enum class Liveness { up_only, up_or_down };

// Whether `allowed` holds a `both` worker or a pair, whatever their limits.
bool has_path(std::span<const WorkerSpec> workers, const WorkerSet& allowed, Liveness liveness);

}  // namespace baton::routing
