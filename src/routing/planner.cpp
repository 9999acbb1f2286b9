#include "planner.h"

#include "predictive.h"

namespace baton::routing {
namespace {

// A `both` worker serves a prompt alone if no more than this share of it is new there.
constexpr double kNearlyAllCached = 0.25;
// It does not once it runs this many more requests than the idlest decode rank.
constexpr std::size_t kLocalLoadSlack = 8;
constexpr std::size_t kShortlist = 64;
// A shorter prefix that a prefill rank holds too is likelier a template than a conversation.
constexpr std::size_t kLeastHistoryTokens = 512;

Demand demand_of(const Request& request) {
  return {request.length(), request.output_tokens, request.allowed};
}

Reason reason_for(const Explanation& explanation) {
  const std::vector<Candidate>& ranked = explanation.candidates;
  if (ranked.size() == 1) return Reason::only_candidate;

  if (ranked[0].overlap_tokens < explanation.best_overlap_tokens) return Reason::load_over_cache;
  if (ranked[0].cost == ranked[1].cost) return Reason::tie;
  return ranked[0].overlap_tokens > ranked[1].overlap_tokens ? Reason::cache : Reason::load;
}

Candidate describe(const Question& question, const Ranking::Entry& entry) {
  const TargetId id = entry.target;
  const Target& target = question.ledger.targets[id];
  const Supply supply = question.way == Way::fetch
                            ? Supply::quickest(question, id)
                            : Supply::computed(question, question.hits.credits[id]);
  const Line::Place place = Predictive::place_in_line(question, id, supply, 0);
  return {.placement = target.placement,
          .overlap_tokens = question.hits.tokens[id],
          .load = target.load,
          .waiting = target.line.size(),
          .wait_seconds = Predictive::wait(question, id, place),
          .prefill_seconds = place.seconds,
          .cost = entry.cost,
          .fetch = supply.fetch};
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
    std::ranges::copy_if(
        ledger_.targets_of(id), std::back_inserter(usual_.lenders),
        [this](TargetId target) { return ledger_.targets[target].fetch_group.has_value(); });
  }
}

std::vector<TargetId> Planner::targets_of(std::span<const WorkerId> workers) const {
  std::vector<TargetId> targets;
  for (const WorkerId worker : workers)
    std::ranges::copy(ledger_.targets_of(worker), std::back_inserter(targets));
  return targets;
}

bool Planner::fits_everywhere(const Request& request) const {
  const std::size_t tokens = request.length();
  return request.allowed.empty() && !request.must_hand_off && tokens <= usual_.max_prompt_tokens &&
         tokens + request.output_tokens.value_or(1) <= usual_.context_tokens;
}

Result<std::span<const TargetId>> Planner::starters(const Request& request) {
  const bool usual = fits_everywhere(request);
  std::vector<TargetId>& found = usual ? usual_.starters : starters_;
  if (usual && !found.empty()) return found;
  auto workers = eligible_workers(specs_, demand_of(request));
  if (!workers) return std::unexpected(workers.error());
  if (request.must_hand_off)
    std::erase_if(*workers, [this](WorkerId id) { return specs_[id].role != Role::prefill; });
  if (workers->empty()) return fail(ErrorKind::unavailable, "no prefill worker has a partner");
  return found = targets_of(*workers);
}

std::span<const TargetId> Planner::partners_of(WorkerId prefill, const Request& request) {
  const bool usual = fits_everywhere(request);
  std::vector<TargetId>& found = usual ? usual_.partners[usual_.layout_of[prefill]] : partners_;
  if (!usual || found.empty())
    found = targets_of(partners(specs_, specs_[prefill], demand_of(request)));
  return found;
}

Hits Planner::look_up(const Request& request, Expecting expecting, TimePoint now) {
  Hits hits = ledger_.caches.look_up(*request.prompt, expecting, now);
  if (!settings_.fetch || !request.may_fetch || !chooser_->uses(Way::fetch)) return hits;
  const auto group_of = [this](TargetId id) { return ledger_.targets[id].fetch_group; };
  // Of equals, the one that is least busy answers soonest.
  const auto worth = [&](TargetId id) {
    return std::pair(hits.held[id] * ledger_.fetch_success(id, clock_seconds(now)),
                     -ledger_.targets[id].backlog.wait(clock_seconds(now)));
  };
  for (const TargetId id : usual_.lenders) {
    if (hits.held[id] == 0 || !contains(request.allowed, ledger_.targets[id].placement.worker))
      continue;
    const auto rival = std::ranges::find(hits.lenders, group_of(id), group_of);
    if (rival == hits.lenders.end()) {
      hits.lenders.push_back(id);
    } else if (worth(id) > worth(*rival)) {
      *rival = id;
    }
  }
  return hits;
}

std::vector<TargetId> Planner::computing_decoders(const Request& request, double now) const {
  std::vector<TargetId> found;
  if (!settings_.prefill_on_decode || !request.may_use_decode || !chooser_->uses(Way::decode))
    return found;
  const Demand demand{request.length(), request.output_tokens};
  found.reserve(usual_.decoders.size());
  std::ranges::copy_if(usual_.decoders, std::back_inserter(found), [&](TargetId id) {
    const WorkerId worker = ledger_.targets[id].placement.worker;
    const WorkerSpec& spec = specs_[worker];
    // A worker that picks its own rank may not pick the one that holds the prefix.
    return spec.computes_prompts && (spec.pinnable || spec.ranks == 1) && holds(spec, demand) &&
           contains(request.allowed, worker) && ledger_.can_serve_alone(worker, now);
  });
  return found;
}

// In a large fleet the best of a few dozen is as good as the best of all, for all but the cache. So
// one evenly spaced cohort is drawn, and those that hold more of the prompt than most are added.
std::span<const TargetId> Planner::shortlist(std::span<const TargetId> targets, const Hits& hits) {
  if (!chooser_->allows_shortlists_and_copies() || targets.size() <= kShortlist) return targets;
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
  const auto branch_point =
      chooser_->allows_shortlists_and_copies()
          ? ledger_.caches.branch_point(best, *request.prompt, hits.tokens[best])
          : std::nullopt;
  if (branch_point) {
    if (fresh) shared_heads_.count(*branch_point, hits.tokens[best]);
    const std::size_t holders =
        std::ranges::count(*targets, credits[best], [&](TargetId id) { return credits[id]; });
    if (shared_heads_.wants_copy({*branch_point, hits.tokens[best], holders}, targets->size()))
      question.common_credit = credits[best];
  }
  const std::vector<TargetId> local =
      question.common_credit > 0 ? std::vector<TargetId>() : local_targets(question);
  if (!local.empty()) question.targets = local;

  const bool is_shared = branch_point && shared_heads_.is_shared(*branch_point);
  Pick pick = pick_way(question, best, is_shared ? hits.tokens[best] : 0);
  Explanation& explanation = pick.explanation;
  explanation.candidate_count = targets->size();
  explanation.reason = reason_for(explanation);
  if (question.common_credit > credits[pick.target]) explanation.reason = Reason::shared_prefix;
  if (explanation.candidates[0].fetch) explanation.reason = Reason::fetched;
  if (!local.empty() || ledger_.targets[pick.target].role == Role::decode)
    explanation.reason = Reason::served_alone;
  for (const auto& way : explanation.ways) {
    if (way)
      explanation.best_overlap_tokens =
          std::max(explanation.best_overlap_tokens,
                   way->overlap_tokens + (way->fetch ? way->fetch->tokens : 0));
  }
  return pick;
}

// `holder` is the one of the question's targets that holds the most.
Planner::Pick Planner::pick_way(const Question& question, TargetId holder,
                                std::size_t shared_tokens) const {
  Explanation explanation{.best_overlap_tokens = question.hits.tokens[holder]};
  Question chosen = question;
  Ranking cheapest;
  const auto consider = [&](Way way, std::span<const TargetId> targets) {
    Question asked = question;
    asked.way = way;
    asked.targets = targets;
    if (way == Way::fetch) asked.common_credit = 0;
    if (way == Way::decode) {
      const std::size_t short_head = std::min(explanation.best_overlap_tokens, kLeastHistoryTokens);
      asked.common_credit = static_cast<float>(std::max(shared_tokens, short_head));
    }
    const Ranking ranking = targets.empty() ? Ranking() : chooser_->rank_prefill(asked);
    if (ranking.entries().empty()) return;
    explanation.ways[std::to_underlying(way)] = describe(asked, ranking.entries()[0]);
    if (way != Way::prefill && ranking.entries()[0].cost >= cheapest.entries()[0].cost) return;
    cheapest = ranking;
    chosen.way = way;
  };
  consider(Way::prefill, question.targets);
  if (!question.hits.lenders.empty()) consider(Way::fetch, question.targets);
  consider(Way::decode, computing_decoders(question.request, question.now));

  explanation.candidates.reserve(cheapest.entries().size() + 1);
  for (const Ranking::Entry& entry : cheapest.entries())
    explanation.candidates.push_back(describe(chosen, entry));
  const bool shown = std::ranges::count(explanation.candidates, explanation.best_overlap_tokens,
                                        &Candidate::overlap_tokens) > 0;
  if (!shown) {
    Question alone = question;
    alone.targets = std::span(&holder, 1);
    explanation.candidates.push_back(describe(alone, chooser_->rank_prefill(alone).entries()[0]));
  }
  return {cheapest.winner(), std::move(explanation), shared_tokens};
}

std::optional<std::pair<Ledger::Path, Route>> Planner::add_decode(const Request& request,
                                                                  const Hits& hits, Pick pick,
                                                                  TimePoint now) {
  const Placement& first = ledger_.targets[pick.target].placement;
  const Role role = specs_[first.worker].role;
  Question question{ledger_, request, hits, {}, clock_seconds(now)};
  // The caches may have changed while it waited, so the fetch is settled only now.
  Route route{.way = role == Role::decode ? Way::decode : Way::prefill,
              .prefill = first,
              .fetch = Supply::quickest(question, pick.target).fetch,
              .predicted_hit = hits.tokens[pick.target],
              .explanation = std::move(pick.explanation)};
  if (route.fetch) {
    route.way = Way::fetch;
    route.predicted_hit += route.fetch->tokens;
  } else {
    route.fetch = Supply::fallback(question, pick.target);
  }
  Ledger::Path path{pick.target, pick.target};
  if (role == Role::prefill && !request.needs_no_decode) {
    question.targets = shortlist(partners_of(first.worker, request), hits);
    if (question.targets.empty()) return std::nullopt;
    question.common_credit = static_cast<float>(pick.shared_tokens);
    path.decode = chooser_->rank_decode(question).winner();
    path.decode_hit = hits.tokens[path.decode];
    route.decode = ledger_.targets[path.decode].placement;
  }
  const std::size_t context_tokens =
      std::min(specs_[first.worker].context_tokens,
               specs_[route.decode.value_or(first).worker].context_tokens);
  route.output_room = context_tokens - request.length();
  return std::pair(path, std::move(route));
}

}  // namespace baton::routing
