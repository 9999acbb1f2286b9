#include "baton/routing/router.h"

#include <algorithm>

#include "known_cache.h"
#include "shared_heads.h"

namespace baton::routing {
namespace {

// A `both` worker serves a prompt alone if no more than this share of it is new there.
constexpr double kNearlyAllCached = 0.25;
// It does not once it runs this many more requests than the idlest decode rank.
constexpr std::size_t kLocalLoadSlack = 8;

// A rank, or a whole worker whose ranks cannot be named.
struct Target {
  std::shared_ptr<Load> load = std::make_shared<Load>();
  std::optional<KnownCache> cache;
  std::size_t stated_ranks = 1;
  std::uint64_t last_chosen = 0;
  std::uint64_t routed = 0;

  Load load_per_rank() const {
    const std::size_t ranks = std::max(stated_ranks, cache ? cache->ranks() : 1);
    const auto share = [ranks](std::size_t total) { return (total + ranks - 1) / ranks; };
    return {share(load->requests), share(load->prefill_tokens), share(load->decode_tokens)};
  }
};

// One target, as a place for one prompt.
struct Option {
  WorkerId worker;
  std::size_t rank;
  KnownCache::Match hit;

  std::size_t hit_tokens() const { return hit.tokens; }
};

}  // namespace

struct Router::State {
  Settings settings;
  std::vector<WorkerSpec> specs;
  std::vector<std::vector<Target>> targets;  // by worker
  SharedHeads shared_heads;
  std::uint64_t decisions = 0;

  Target& target_of(const Option& option) { return targets[option.worker][option.rank]; }

  Placement placement(const Option& option) const {
    const bool has_ranks = targets[option.worker].size() > 1;
    return {option.worker, has_ranks ? std::optional(option.rank) : std::nullopt};
  }

  std::vector<Option> look_up(std::span<const WorkerId> workers, const PromptBlocks& prompt,
                              TimePoint now) {
    std::vector<Option> options;
    for (const WorkerId worker : workers) {
      for (std::size_t rank = 0; Target & target : targets[worker]) {
        options.push_back({worker, rank++,
                           target.cache ? target.cache->match(prompt, now) : KnownCache::Match{}});
      }
    }
    return options;
  }

  std::optional<std::size_t> fewest_decode_requests() const {
    std::optional<std::size_t> fewest;
    for (WorkerId worker = 0; worker < specs.size(); ++worker) {
      if (!specs[worker].up || specs[worker].role != Role::decode) continue;
      for (const Target& target : targets[worker]) {
        fewest = std::min(fewest.value_or(SIZE_MAX), target.load_per_rank().requests);
      }
    }
    return fewest;
  }

  // Where a `both` worker holds nearly all of the prompt, a hand-off would only cost time.
  void prefer_local(std::vector<Option>& options, std::size_t prompt_tokens) {
    const auto decode_requests = fewest_decode_requests();
    if (!decode_requests) return;
    const auto serves_alone = [&](const Option& option) {
      const std::size_t uncached = prompt_tokens - option.hit.tokens;
      return specs[option.worker].role == Role::both && uncached <= settings.local_prefill_tokens &&
             static_cast<double>(uncached) <=
                 kNearlyAllCached * static_cast<double>(prompt_tokens) &&
             target_of(option).load_per_rank().requests < *decode_requests + kLocalLoadSlack;
    };
    if (std::ranges::any_of(options, serves_alone))
      std::erase_if(options, std::not_fn(serves_alone));
  }

  // The hit that every rank is credited with: the best one, if that is a shared head to be copied.
  std::size_t common_credit(std::span<const Option> options) {
    const KnownCache::Match& best = std::ranges::max_element(options, {}, &Option::hit_tokens)->hit;
    const auto holders = std::ranges::count(options, best.tokens, &Option::hit_tokens);
    const bool copy =
        best.branch_point && shared_heads.wants_copy(*best.branch_point, best.tokens, holders);
    return copy ? best.tokens : 0;
  }

  Option pick(Phase phase, std::span<const WorkerId> workers, const Request& request,
              TimePoint now) {
    const auto& prompt = request.prompt;
    std::vector<Option> options = look_up(workers, *prompt, now);
    const std::size_t credit = phase == Phase::prefill ? common_credit(options) : 0;
    if (phase == Phase::prefill && credit == 0) prefer_local(options, prompt->tokens());

    std::vector<Candidate> candidates;
    for (const Option& option : options) {
      const Target& target = target_of(option);
      const std::size_t uncached = prompt->tokens() - std::max(option.hit.tokens, credit);
      candidates.push_back({target.load_per_rank(), uncached, target.last_chosen});
    }

    const Option chosen = options[choose(settings.policy, phase, candidates)];
    Target& target = target_of(chosen);
    target.last_chosen = ++decisions;
    ++target.routed;
    if (target.cache) target.cache->note_sent(request, now);
    return chosen;
  }
};

Router::Router(Settings settings, std::size_t workers) : state_(std::make_unique<State>(settings)) {
  state_->specs.resize(workers);
  state_->targets.resize(workers);
}

Router::~Router() = default;

void Router::set_up(WorkerId worker, WorkerSpec spec) {
  spec.up = true;
  state_->targets[worker].resize(spec.pinnable ? spec.ranks : 1);
  for (Target& target : state_->targets[worker]) {
    target.stated_ranks = spec.pinnable ? 1 : spec.ranks;
    target.cache.reset();
    if (spec.block_size) target.cache.emplace(*spec.block_size, spec.events_show_salt);
  }
  state_->specs[worker] = std::move(spec);
}

void Router::set_down(WorkerId worker) {
  state_->specs[worker].up = false;
  for (Target& target : state_->targets[worker]) target.cache.reset();
}

void Router::apply(WorkerId worker, std::size_t rank, std::span<const KvEvent> events) {
  Target& target = state_->targets[worker].at(state_->specs[worker].pinnable ? rank : 0);
  if (!target.cache) return;
  for (const KvEvent& event : events) target.cache->apply(rank, event);
}

Result<Decision> Router::route(const Request& request, TimePoint now) {
  State& state = *state_;
  const auto& prompt = request.prompt;
  const Demand demand{prompt->tokens(), request.output_tokens, request.allowed};
  const auto starters = admit(state.specs, demand);
  if (!starters) return std::unexpected(starters.error());

  const Option first = state.pick(Phase::prefill, *starters, request, now);
  const WorkerSpec& starter = state.specs[first.worker];
  const bool split = starter.role == Role::prefill;
  const Option last =
      split ? state.pick(Phase::decode, partners(state.specs, starter, demand), request, now)
            : first;

  const std::size_t context_tokens =
      std::min(starter.context_tokens, state.specs[last.worker].context_tokens);
  // On a `both` worker the request is counted once, by the booking that lasts longer.
  const Load prefill_share{.requests = split ? 1U : 0U,
                           .prefill_tokens = prompt->tokens() - first.hit.tokens};
  const Load decode_share{.requests = 1, .decode_tokens = prompt->tokens()};
  return Decision{.prefill = state.placement(first),
                  .decode = split ? std::optional(state.placement(last)) : std::nullopt,
                  .predicted_hit = first.hit.tokens,
                  .output_room = context_tokens - prompt->tokens(),
                  .prefill_booking = Booking(state.target_of(first).load, prefill_share),
                  .decode_booking = Booking(state.target_of(last).load, decode_share)};
}

std::span<const WorkerSpec> Router::specs() const {
  return state_->specs;
}

std::vector<RankStatus> Router::status(WorkerId worker) const {
  std::vector<RankStatus> status;
  for (const Target& target : state_->targets[worker]) {
    status.push_back({*target.load, target.cache ? target.cache->blocks() : 0, target.routed});
  }
  return status;
}

}  // namespace baton::routing
