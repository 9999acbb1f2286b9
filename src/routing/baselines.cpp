// The policies of other routers, to compare with or to switch from.

#include <map>

#include "discipline.h"
#include "predictive.h"

namespace baton::routing {
namespace {

template <class Cost>
Ranking rank_in_turn(const Question& question, Cost cost) {
  Ranking ranking;
  for (const TargetId id : question.targets) {
    const Target& target = question.ledger.targets[id];
    ranking.offer({id, cost(target), target.last_chosen});
  }
  return ranking;
}

double requests_per_rank(const Target& target) {
  return static_cast<double>(target.load.requests) / static_cast<double>(target.parallelism);
}

class RoundRobin final : public Chooser {
  Ranking rank_prefill(const Question& question) override {
    return rank_in_turn(question, [](const Target&) { return 0.0; });
  }
  Ranking rank_decode(const Question& question) override { return rank_prefill(question); }
};

class LeastLoad : public Chooser {
 public:
  Ranking rank_prefill(const Question& question) override {
    return rank_in_turn(question, requests_per_rank);
  }
  Ranking rank_decode(const Question& question) override {
    return rank_in_turn(question, requests_per_rank);
  }
};

// NVIDIA Dynamo's KV router, with costs in tokens.
class Dynamo final : public Chooser {
 public:
  explicit Dynamo(const Settings& settings)
      : settings_(settings.dynamo), draws_(settings.seed << 32) {}

  std::unique_ptr<Discipline> make_discipline(Planner& planner) const override {
    return settings_.queue ? make_common_line(planner, settings_.queue_tokens)
                           : Chooser::make_discipline(planner);
  }

  Expecting expecting() const override {
    return settings_.predicted_blocks ? Expecting::sent : Expecting::none;
  }

  bool uses(Way way) const override {
    return way == Way::prefill || (way == Way::decode && settings_.conditional);
  }

  Ranking rank_prefill(const Question& question) override {
    const auto tokens = static_cast<double>(question.request.prompt->tokens());
    if (question.way == Way::decode) {
      // Its rule is a threshold and not a price, so a rank that meets it costs nothing.
      const TargetId chosen = rank_decode(question).winner();
      const double uncached = tokens - question.hits.credits[chosen];
      Ranking ranking;
      if (uncached < kMostLocalTokens && uncached < kMostLocalShare * tokens)
        ranking.offer({chosen});
      return ranking;
    }
    return rank_at_random(question, [&](TargetId id, const Load& load) {
      const double uncached = tokens - question.hits.credits[id];
      return static_cast<double>(load.prefill_tokens + load.decode_tokens) +
             settings_.weight * uncached;
    });
  }

  Ranking rank_decode(const Question& question) override {
    return rank_at_random(question, [&](TargetId id, const Load& load) {
      const auto held = static_cast<double>(load.decode_tokens + question.request.prompt->tokens());
      const double credit =
          settings_.conditional ? settings_.weight * question.hits.credits[id] : 0;
      return std::max(0.0, held - credit);
    });
  }

  void note_sent(TargetId /*target*/, const Request& /*request*/) override { ++draws_; }

 private:
  static constexpr double kMostLocalTokens = 2048;
  static constexpr double kMostLocalShare = 0.7;

  template <class Cost>
  Ranking rank_at_random(const Question& question, Cost cost) const {
    Ranking ranking;
    for (const TargetId id : question.targets)
      ranking.offer({id, cost(id, question.ledger.targets[id].load), chain_hash(draws_, id)});
    return ranking;
  }

  DynamoSettings settings_;
  std::uint64_t draws_;
};

// SGLang's router at its command line's defaults. It goes by the prompts that it has sent, and not
// by events.
class CacheAware final : public LeastLoad {
 public:
  Ranking rank_prefill(const Question& question) override {
    const Ranking by_load = LeastLoad::rank_prefill(question);
    const double least = by_load.entries()[0].cost;
    double most = 0;
    for (const TargetId id : question.targets)
      most = std::max(most, requests_per_rank(question.ledger.targets[id]));
    if (most - least > kImbalance && most > kImbalanceRatio * least) return by_load;

    const PromptBlocks& prompt = *question.request.prompt;
    const std::size_t block_size = prompt.smallest_block_size();
    Ranking by_match;
    for (const TargetId id : question.targets) {
      const auto tree = trees_.find(id);
      const std::size_t blocks =
          tree == trees_.end() ? 0 : tree->second.match(prompt.hashes(block_size));
      const double unmatched =
          1 - static_cast<double>(blocks * block_size) / static_cast<double>(prompt.tokens());
      // Of several owners, the least loaded.
      by_match.offer({id, unmatched, question.ledger.targets[id].load.requests});
    }
    return 1 - by_match.entries()[0].cost > kMatchThreshold ? by_match : by_load;
  }

  void note_sent(TargetId target, const Request& request) override {
    const std::size_t block_size = request.prompt->smallest_block_size();
    if (block_size == 0) return;
    trees_.try_emplace(target, kTreeTokens / block_size)
        .first->second.use(request.prompt->hashes(block_size));
  }

  void forget(TargetId target) override { trees_.erase(target); }

 private:
  static constexpr double kMatchThreshold = 0.3;
  static constexpr double kImbalance = 64;
  static constexpr double kImbalanceRatio = 1.5;
  // It keeps 2^26 characters.
  static constexpr std::size_t kTreeTokens = 1 << 24;

  std::map<TargetId, LruCache> trees_;
};

}  // namespace

std::unique_ptr<Discipline> Chooser::make_discipline(Planner& planner) const {
  return std::make_unique<Discipline>(planner);
}

std::unique_ptr<Chooser> Chooser::make(const Settings& settings) {
  switch (settings.policy) {
    case Policy::round_robin:
      return std::make_unique<RoundRobin>();
    case Policy::least_load:
      return std::make_unique<LeastLoad>();
    case Policy::dynamo:
      return std::make_unique<Dynamo>(settings);
    case Policy::cache_aware:
      return std::make_unique<CacheAware>();
    case Policy::predictive:
      return std::make_unique<Predictive>(settings);
  }
  std::unreachable();
}

}  // namespace baton::routing
