#include "baton/routing/router.h"

#include <algorithm>

#include "prefix_index.h"
#include "recent_prompts.h"
#include "shared_heads.h"

namespace baton::routing {
namespace {

struct Rank {
  std::shared_ptr<Load> load = std::make_shared<Load>();
  PrefixIndex index;
  RecentPrompts recent;
  std::uint64_t last_chosen = 0;
  std::uint64_t routed = 0;

  void forget_cache() {
    index = {};
    recent = {};
  }
};

// One rank, as a place for one prompt.
struct Option {
  WorkerId worker;
  std::size_t rank;
  std::size_t hit_tokens = 0;
  // The last matched block, if the prompt goes on past it.
  std::optional<BlockHash> branch_point;
};

}  // namespace

struct Router::State {
  Policy policy;
  std::vector<WorkerSpec> specs;
  std::vector<std::vector<Rank>> ranks;  // by worker
  SharedHeads shared_heads;
  std::uint64_t decisions = 0;

  Rank& rank_of(const Option& option) { return ranks[option.worker][option.rank]; }

  Placement placement(const Option& option) const {
    const bool has_ranks = specs[option.worker].ranks > 1;
    return {option.worker, has_ranks ? std::optional(option.rank) : std::nullopt};
  }

  Option look_up(Option option, const PromptBlocks& prompt, TimePoint now) {
    const std::optional<std::size_t> block_size = specs[option.worker].block_size;
    if (!block_size) return option;
    // An engine always computes the last token, so the block that holds it cannot be a hit.
    auto hashes = prompt.hashes(*block_size);
    hashes = hashes.first(std::min(hashes.size(), (prompt.tokens() - 1) / *block_size));

    Rank& rank = rank_of(option);
    const std::size_t blocks =
        std::max(rank.index.match(hashes), rank.recent.match(hashes, *block_size, now));
    option.hit_tokens = blocks * *block_size;
    if (blocks > 0 && blocks < hashes.size()) option.branch_point = hashes[blocks - 1];
    return option;
  }

  // The hit that every rank is credited with: the best one, if that is a shared head to be copied.
  std::size_t common_credit(std::span<const Option> options) {
    const Option& best = *std::ranges::max_element(options, {}, &Option::hit_tokens);
    const auto holders = std::ranges::count(options, best.hit_tokens, &Option::hit_tokens);
    const bool copy =
        best.branch_point && shared_heads.wants_copy(*best.branch_point, best.hit_tokens, holders);
    return copy ? best.hit_tokens : 0;
  }

  Option pick(Phase phase, std::span<const WorkerId> workers,
              const std::shared_ptr<const PromptBlocks>& prompt, TimePoint now) {
    std::vector<Option> options;
    for (const WorkerId worker : workers) {
      for (std::size_t rank = 0; rank < ranks[worker].size(); ++rank) {
        options.push_back(look_up({worker, rank}, *prompt, now));
      }
    }

    const std::size_t credit = phase == Phase::prefill ? common_credit(options) : 0;
    std::vector<Candidate> candidates;
    for (const Option& option : options) {
      const Rank& rank = rank_of(option);
      const std::size_t uncached = prompt->tokens() - std::max(option.hit_tokens, credit);
      candidates.push_back({*rank.load, uncached, rank.last_chosen});
    }

    const Option chosen = options[choose(policy, phase, candidates)];
    Rank& rank = rank_of(chosen);
    rank.last_chosen = ++decisions;
    ++rank.routed;
    if (specs[chosen.worker].block_size) rank.recent.add(prompt, now);
    return chosen;
  }

  std::vector<WorkerId> partners_of(WorkerId prefill, const Demand& demand) const {
    std::vector<WorkerId> partners;
    for (WorkerId worker = 0; worker < specs.size(); ++worker) {
      if (can_continue(specs[prefill], specs[worker], demand)) partners.push_back(worker);
    }
    return partners;
  }
};

Router::Router(Policy policy, std::size_t workers) : state_(std::make_unique<State>(policy)) {
  state_->specs.resize(workers);
  state_->ranks.resize(workers);
}

Router::~Router() = default;

void Router::set_up(WorkerId worker, WorkerSpec spec) {
  spec.up = true;
  state_->ranks[worker].resize(spec.ranks);
  state_->specs[worker] = std::move(spec);
}

void Router::set_down(WorkerId worker) {
  state_->specs[worker].up = false;
  for (Rank& rank : state_->ranks[worker]) rank.forget_cache();
}

void Router::apply(WorkerId worker, std::size_t rank_number, std::span<const KvEvent> events) {
  Rank& rank = state_->ranks[worker].at(rank_number);
  for (const KvEvent& event : events) {
    if (std::holds_alternative<CacheCleared>(event)) rank.recent = {};
    rank.index.apply(event);
  }
}

Result<Decision> Router::route(const std::shared_ptr<const PromptBlocks>& prompt,
                               std::optional<std::size_t> output_tokens, TimePoint now) {
  State& state = *state_;
  const Demand demand{prompt->tokens(), output_tokens};
  const auto starters = admit(state.specs, demand);
  if (!starters) return std::unexpected(starters.error());

  const Option first = state.pick(Phase::prefill, *starters, prompt, now);
  const bool split = state.specs[first.worker].role == Role::prefill;
  const Option last =
      split ? state.pick(Phase::decode, state.partners_of(first.worker, demand), prompt, now)
            : first;

  const std::size_t context_tokens =
      std::min(state.specs[first.worker].context_tokens, state.specs[last.worker].context_tokens);
  // On a `both` worker the request is counted once, by the booking that lasts longer.
  const Load prefill_share{.requests = split ? 1U : 0U,
                           .prefill_tokens = prompt->tokens() - first.hit_tokens};
  const Load decode_share{.requests = 1, .decode_tokens = prompt->tokens()};
  return Decision{.prefill = state.placement(first),
                  .decode = split ? std::optional(state.placement(last)) : std::nullopt,
                  .predicted_hit = first.hit_tokens,
                  .output_room = context_tokens - prompt->tokens(),
                  .prefill_booking = Booking(state.rank_of(first).load, prefill_share),
                  .decode_booking = Booking(state.rank_of(last).load, decode_share)};
}

bool Router::ready() const {
  return admit(state_->specs, {.prompt_tokens = 1}).has_value();
}

std::vector<std::size_t> Router::block_sizes() const {
  std::vector<std::size_t> sizes;
  for (const WorkerSpec& spec : state_->specs) {
    if (spec.up && spec.block_size && std::ranges::count(sizes, *spec.block_size) == 0) {
      sizes.push_back(*spec.block_size);
    }
  }
  return sizes;
}

std::vector<RankStatus> Router::status(WorkerId worker) const {
  std::vector<RankStatus> status;
  for (const Rank& rank : state_->ranks[worker]) {
    status.push_back({*rank.load, rank.index.size(), rank.routed});
  }
  return status;
}

}  // namespace baton::routing
