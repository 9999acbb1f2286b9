#include "supply.h"

namespace baton::routing {
namespace {

// A shorter fetch gains less than its round trips take, and SGLang does not start one.
constexpr std::size_t kLeastFetchTokens = 256;

// A cache of which this share was used lately is evicting prefixes that are still wanted.
constexpr double kCrowdedShare = 0.7;
// A rank computes too little in fewer seconds to evict much, and naming a source costs CPU.
constexpr double kLeastEvictingSeconds = 0.1;

struct Source {
  Fetch fetch;
  double success;
};

std::optional<Source> find_source(const Question& question, TargetId target) {
  const Ledger& ledger = question.ledger;
  const Hits& hits = question.hits;
  const auto group_of = [&](TargetId id) { return ledger.targets[id].fetch_group; };
  const auto lender = std::ranges::find(hits.lenders, group_of(target), group_of);
  if (lender == hits.lenders.end() || *lender == target ||
      ledger.targets[target].role == Role::decode)
    return std::nullopt;
  const double success = std::min(ledger.fetch_success(target, question.now),
                                  ledger.fetch_success(*lender, question.now));
  const std::size_t held = hits.held[*lender];
  if (success < SuccessRecord::kLeast || held < kLeastFetchTokens) return std::nullopt;
  return Source{{ledger.targets[*lender].placement, held,
                 held - std::min<std::size_t>(held, hits.tokens[target])},
                success};
}

}  // namespace

Supply Supply::computed(const Question& question, float credit) {
  const auto work = PrefillWork::of(static_cast<double>(question.request.prompt->tokens()), credit);
  return {question.ledger.model.seconds(work), work.tokens};
}

std::optional<Supply> Supply::fetched(const Question& question, TargetId target) {
  const auto source = find_source(question, target);
  if (!source || source->fetch.tokens < kLeastFetchTokens) return std::nullopt;
  auto work = PrefillWork::of(static_cast<double>(question.request.prompt->tokens()),
                              static_cast<double>(source->fetch.prefix_tokens));
  work.fetched = static_cast<double>(source->fetch.tokens);
  const double with = question.ledger.model.seconds(work);
  const double without = computed(question, question.hits.credits[target]).seconds;
  if (with >= without) return std::nullopt;
  return Supply{std::lerp(without, with, source->success), work.tokens, source->fetch};
}

Supply Supply::quickest(const Question& question, TargetId target) {
  const auto by_fetch = fetched(question, target);
  return by_fetch ? *by_fetch : computed(question, question.hits.credits[target]);
}

std::optional<Fetch> Supply::fallback(const Question& question, TargetId target) {
  const Ledger& ledger = question.ledger;
  const auto source = find_source(question, target);
  if (!source || source->fetch.tokens >= kLeastFetchTokens ||
      ledger.targets[target].backlog.seconds() < kLeastEvictingSeconds ||
      ledger.traffic.of(target).used_tokens <
          kCrowdedShare * ledger.targets[target].capacity_tokens)
    return std::nullopt;
  return Fetch{source->fetch.source, source->fetch.prefix_tokens};
}

}  // namespace baton::routing
