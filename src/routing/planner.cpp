#include "planner.h"

#include "predictive.h"

namespace baton::routing {
namespace {

// A `both` worker serves a prompt alone if no more than this share of it is new there.
constexpr double kNearlyAllCached = 0.25;
// It does not once it runs this many more requests than the idlest decode rank.
constexpr std::size_t kLocalLoadSlack = 8;
constexpr std::size_t kShortlist = 64;

Demand demand_of(const Request& request) {
  return {request.prompt->tokens(), request.output_tokens, request.allowed};
}

Reason reason_for(const Explanation& explanation) {
  const std::vector<Candidate>& ranked = explanation.candidates;
  if (ranked.size() == 1) return Reason::only_candidate;

  if (ranked[0].overlap_tokens < explanation.best_overlap_tokens) return Reason::load_over_cache;
  if (ranked[0].cost == ranked[1].cost) return Reason::tie;
  return ranked[0].overlap_tokens > ranked[1].overlap_tokens ? Reason::cache : Reason::load;
}

}  // namespace

Planner::Planner(const Settings& settings, Ledger& ledger, std::size_t workers)
    : settings_(settings), ledger_(ledger), chooser_(Chooser::make(settings)), specs_(workers) {}

void Planner::set_settings(const Settings& settings) {
  settings_ = settings;
  chooser_ = Chooser::make(settings);
}

void Planner::set_spec(WorkerId worker, WorkerSpec spec) {
  specs_.resize(std::max(specs_.size(), worker + 1));
  specs_[worker] = std::move(spec);
  usual_ = {};
  std::vector<CacheLayout> layouts;
  for (WorkerId id = 0; id < specs_.size(); ++id) {
    const WorkerSpec& each = specs_[id];
    usual_.layout_of.push_back(std::ranges::find(layouts, each.layout) - layouts.begin());
    if (usual_.layout_of.back() == layouts.size()) layouts.push_back(each.layout);
    usual_.partners.resize(layouts.size());
    if (!each.up) continue;
    usual_.max_prompt_tokens = std::min(usual_.max_prompt_tokens, each.max_prompt_tokens);
    usual_.context_tokens = std::min(usual_.context_tokens, each.context_tokens);
    usual_.has_both_workers = usual_.has_both_workers || each.role == Role::both;
    if (each.role == Role::decode)
      std::ranges::copy(ledger_.targets_of(id), std::back_inserter(usual_.decoders));
  }
}

std::vector<TargetId> Planner::targets_of(std::span<const WorkerId> workers) const {
  std::vector<TargetId> targets;
  for (const WorkerId worker : workers)
    std::ranges::copy(ledger_.targets_of(worker), std::back_inserter(targets));
  return targets;
}

bool Planner::fits_everywhere(const Request& request) const {
  const std::size_t tokens = request.prompt->tokens();
  return request.allowed.empty() && tokens <= usual_.max_prompt_tokens &&
         tokens + request.output_tokens.value_or(1) <= usual_.context_tokens;
}

Result<std::span<const TargetId>> Planner::starters(const Request& request) {
  const bool usual = fits_everywhere(request);
  std::vector<TargetId>& found = usual ? usual_.starters : starters_;
  if (usual && !found.empty()) return found;
  const auto workers = eligible_workers(specs_, demand_of(request));
  if (!workers) return std::unexpected(workers.error());
  return found = targets_of(*workers);
}

std::span<const TargetId> Planner::partners_of(WorkerId prefill, const Request& request) {
  const bool usual = fits_everywhere(request);
  std::vector<TargetId>& found = usual ? usual_.partners[usual_.layout_of[prefill]] : partners_;
  if (!usual || found.empty())
    found = targets_of(partners(specs_, specs_[prefill], demand_of(request)));
  return found;
}

// In a large fleet the best of a few dozen is as good as the best of all, for all but the cache. So
// one evenly spaced cohort is drawn, and those that hold more of the prompt than most are added.
std::span<const TargetId> Planner::shortlist(std::span<const TargetId> targets, const Hits& hits) {
  if (!chooser_->takes_help() || targets.size() <= kShortlist) return targets;
  const auto credit_of = [credits = hits.credits.data()](TargetId id) { return credits[id]; };
  const std::size_t cohorts = (targets.size() + kShortlist - 1) / kShortlist;
  shortlist_.clear();
  for (std::size_t i = chain_hash(ledger_.decisions, 0) % cohorts; i < targets.size(); i += cohorts)
    shortlist_.push_back(targets[i]);

  const auto middle = shortlist_.begin() + std::ssize(shortlist_) / 2;
  std::ranges::nth_element(shortlist_, middle, {}, credit_of);
  const float usual = credit_of(*middle);
  const auto holds_more = [&](TargetId id) { return credit_of(id) > usual; };
  std::erase_if(shortlist_, holds_more);
  std::ranges::copy_if(targets, std::back_inserter(shortlist_), holds_more);
  return shortlist_;
}

// The best hit, if that is a shared head of which another rank should get a copy.
float Planner::common_credit(const Question& question, std::size_t target_count, TargetId best,
                             bool fresh) {
  if (!chooser_->takes_help()) return 0;
  const auto branch_point =
      ledger_.caches.branch_point(best, *question.request.prompt, question.hits.tokens[best]);
  if (!branch_point) return 0;
  if (fresh) shared_heads_.count(*branch_point);
  const std::span<const float> credits = question.hits.credits;
  const std::size_t holders = std::ranges::count(credits, credits[best]);
  if (holders >= target_count) return 0;
  return shared_heads_.wants_copy(*branch_point, question.hits.tokens[best], holders)
             ? credits[best]
             : 0;
}

// Where a `both` worker holds nearly all of the prompt, a hand-off would only cost time.
std::vector<TargetId> Planner::local_targets(const Question& question) const {
  if (!usual_.has_both_workers || usual_.decoders.empty()) return {};
  const auto requests_on = [&](TargetId id) {
    return ledger_.targets[id].load.requests / ledger_.targets[id].parallelism;
  };
  const std::size_t fewest = requests_on(std::ranges::min(usual_.decoders, {}, requests_on));
  const auto tokens = static_cast<double>(question.request.prompt->tokens());
  const double most_new =
      std::min(kNearlyAllCached * tokens, static_cast<double>(settings_.local_prefill_tokens));

  std::vector<TargetId> local;
  std::ranges::copy_if(question.targets, std::back_inserter(local), [&](TargetId id) {
    return ledger_.targets[id].role == Role::both &&
           tokens - question.hits.credits[id] <= most_new &&
           requests_on(id) < fewest + kLocalLoadSlack;
  });
  return local;
}

Result<Planner::Pick> Planner::pick_prefill(const Request& request, const Hits& hits,
                                            TimePoint arrival, TimePoint now, bool fresh) {
  const auto targets = starters(request);
  if (!targets) return std::unexpected(targets.error());
  const std::span<const float> credits = hits.credits;
  Question question{ledger_,
                    request,
                    hits,
                    shortlist(*targets, hits),
                    clock_seconds(now),
                    clock_seconds(arrival)};
  const TargetId best =
      std::ranges::max(question.targets, {}, [&](TargetId id) { return credits[id]; });
  question.common_credit = common_credit(question, targets->size(), best, fresh);
  const std::vector<TargetId> local =
      question.common_credit > 0 ? std::vector<TargetId>() : local_targets(question);
  if (!local.empty()) question.targets = local;

  const Ranking ranking = chooser_->rank_prefill(question);
  Pick pick{ranking.winner(), explain(question, ranking, best)};
  Explanation& explanation = pick.explanation;
  explanation.candidate_count = targets->size();
  explanation.reason = reason_for(explanation);
  if (question.common_credit > credits[pick.target]) explanation.reason = Reason::shared_prefix;
  if (!local.empty()) explanation.reason = Reason::served_alone;
  return pick;
}

Explanation Planner::explain(const Question& question, const Ranking& ranking,
                             TargetId best) const {
  Explanation explanation{.best_overlap_tokens = question.hits.tokens[best]};
  explanation.candidates.reserve(ranking.entries().size() + 1);
  const auto add = [&](TargetId id, double cost) {
    const Target& target = ledger_.targets[id];
    const Line::Place place = Predictive::place_in_line(question, id, 0);
    explanation.candidates.push_back({.placement = target.placement,
                                      .overlap_tokens = question.hits.tokens[id],
                                      .load = target.load,
                                      .waiting = target.line.size(),
                                      .wait_seconds = Predictive::wait(question, id, place),
                                      .prefill_seconds = place.seconds,
                                      .cost = cost});
  };
  for (const Ranking::Entry& entry : ranking.entries()) add(entry.target, entry.cost);

  const bool shown = std::ranges::count(explanation.candidates, explanation.best_overlap_tokens,
                                        &Candidate::overlap_tokens) > 0;
  if (!shown) {
    Question alone = question;
    alone.targets = std::span(&best, 1);
    add(best, chooser_->rank_prefill(alone).entries()[0].cost);
  }
  return explanation;
}

std::optional<std::pair<TargetId, Route>> Planner::add_decode(const Request& request,
                                                              const Hits& hits, Pick pick,
                                                              TimePoint now) {
  const Placement& first = ledger_.targets[pick.target].placement;
  Route route{.prefill = first,
              .predicted_hit = hits.tokens[pick.target],
              .explanation = std::move(pick.explanation)};
  TargetId decode = pick.target;
  if (specs_[first.worker].role == Role::prefill) {
    const Question question{ledger_, request, hits,
                            shortlist(partners_of(first.worker, request), hits),
                            clock_seconds(now)};
    if (question.targets.empty()) return std::nullopt;
    decode = chooser_->rank_decode(question).winner();
    route.decode = ledger_.targets[decode].placement;
  }
  const std::size_t context_tokens =
      std::min(specs_[first.worker].context_tokens,
               specs_[route.decode.value_or(first).worker].context_tokens);
  route.output_room = context_tokens - request.prompt->tokens();
  return std::pair(decode, std::move(route));
}

}  // namespace baton::routing
