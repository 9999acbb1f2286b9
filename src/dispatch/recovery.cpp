#include "baton/dispatch/recovery.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "baton/base/invariant.h"
#include "baton/base/working_set.h"

#include "retry_rules.h"

namespace baton::dispatch {
namespace {

// For each decode rank. vLLM looks up a waiting request's prefix again in every step, and counts it
// against its queue's limits.
constexpr int kMaxLegsAhead = 4;

// A leg's role follows from its place, and need not be its worker's.
Plan plan_legs(std::span<const fleet::Target> targets) {
  Plan plan;
  for (const fleet::Target& target : targets) {
    const fleet::WorkerConfig& worker = target.worker->config;
    PlannedLeg leg{target};
    if (targets.size() > 1)
      leg.role = plan.size() + 1 < targets.size() ? Role::prefill : Role::decode;
    if (!plan.empty() && worker.engine->traits.legs_run_in_turn) leg.after = plan.size() - 1;
    plan.push_back(std::move(leg));
  }
  return plan;
}

// Prefill's answer tells decode of a prompt that the engine renders or expands, such as its images'
// positions.
void let_decode_run_ahead(Plan& plan, const engines::Job& job) {
  PlannedLeg& decode = plan.back();
  if (!decode.after || job.choices > 1 || job.ids.empty() || !job.images.empty()) return;
  const fleet::Target& prefill = plan[*decode.after].target;
  std::string contact = prefill.worker->vitals->contact(prefill.rank);
  if (contact.empty()) return;
  decode.place = decode.target.worker->vitals->take_place_ahead(decode.target.rank, kMaxLegsAhead);
  if (decode.place) decode.contact = std::move(contact);
}

}  // namespace

Recovery::Recovery(Order order, const Retries& retries, Quarantine& quarantine, TokenBucket& budget)
    : order_(std::move(order)), retries_(retries), quarantine_(quarantine), budget_(budget) {}

Result<std::optional<TimePoint>> Recovery::ask_to_start(TimePoint now) {
  if (!isolation_) {
    if (!cause_) budget_.add(kRetriesPerChoice, now);
    isolation_.emplace(quarantine_, order_.prompt_fingerprint, now);
    tokens_seen_ = 0;
  }
  return isolation_->ask_to_start(now);
}

routing::Request Recovery::routing_request() const {
  routing::Request request = order_.work->routing;
  request.allowed = order_.preferred.value_or(allowed_);
  // A retry takes the way that depends on the least.
  if (cause_) request.may_fetch = request.may_use_decode = false;
  request.failed_other_way = failed_other_way_;
  // It has waited in the line once, and the other suspects now wait for it.
  if (isolation_->is_isolated()) request.priority = INT32_MAX;
  return request;
}

bool Recovery::on_refusal() {
  if (std::exchange(order_.preferred, std::nullopt)) return true;
  // The workers that a retry was to have may have left since, and those that it avoids be back.
  if (!std::exchange(avoids_workers_, false)) return false;
  allowed_ = original_->routing.allowed;
  return true;
}

std::optional<Plan> Recovery::on_route(std::span<const fleet::Target> targets, TimePoint now) {
  order_.preferred.reset();
  // A worker may have joined or changed since the request was prepared.
  for (const auto& [worker, rank, source] : targets) {
    if (!worker->why_not(order_.work->job)) continue;
    allowed_.resize(std::max(allowed_.size(), worker->id + 1), true);
    allowed_[worker->id] = false;
    return std::nullopt;
  }
  Plan plan = plan_legs(targets);
  if (order_.rank && plan[0].target.rank && *order_.rank < plan[0].target.worker->facts.ranks)
    plan[0].target.rank = order_.rank;
  if (!cause_) let_decode_run_ahead(plan, order_.work->job);
  tries_other_way_ = plan[0].target.source || plan[0].target.worker->config.role == Role::decode;
  blame_.note_plan(plan);
  isolation_->note_sent(now);
  return plan;
}

void Recovery::on_progress(Progress& progress) {
  WorkingSet::note(*this, original_->job.sampling.max_tokens, *isolation_);
  WorkingSet::note_ends(output_);
  output_.insert(output_.end(), progress.output.tokens.begin(), progress.output.tokens.end());
  invariant(output_.size() <= original_->job.sampling.max_tokens.value_or(SIZE_MAX),
            "a reply keeps to max_tokens");
  isolation_->note_output(tokens_seen_ += progress.token_count());
  // A resumed prompt is not the client's, and neither is its cache hit.
  if (order_.work == original_) {
    cached_tokens_ = progress.cached_tokens;
  } else {
    progress.prompt.reset();
    progress.prompt_tokens.reset();
  }
  progress.cached_tokens = cached_tokens_;
}

void Recovery::on_success() {
  isolation_->note_output(SIZE_MAX);
  isolation_.reset();
  blame_.note_success();
}

Verdict Recovery::on_failure(Error error, bool can_restart,
                             std::span<const routing::WorkerSpec> workers, TimePoint now) {
  const bool is_unwanted = error.kind == ErrorKind::cancelled;
  // The first cause stands, unless the reply has got past it.
  if (!cause_ || is_unwanted || tokens_seen_ > 0) cause_ = std::move(error);
  const std::unique_ptr<AttemptFailure> failure = std::move(failure_);
  const Verdict verdict = failure && !is_unwanted
                              ? judge(std::move(*failure), can_restart, workers, now)
                              : Verdict::stop;
  isolation_.reset();
  if (verdict == Verdict::restart) {
    output_.clear();
    order_.work = original_;
  }
  return verdict;
}

Verdict Recovery::judge(AttemptFailure failure, bool can_restart,
                        std::span<const routing::WorkerSpec> workers, TimePoint now) {
  const bool resumes = can_resume(failure);
  // An engine may be unable to fetch, or to serve alone, and yet be able to take a hand-off.
  const bool may_be_the_way = tries_other_way_ && failure.reporter == 0 && !failure.output_begun &&
                              failure.kind != ErrorKind::unreachable &&
                              failure.kind != ErrorKind::timeout;
  if (may_be_the_way) {
    failed_other_way_ = failure.legs[0].worker;
  } else {
    failure.pair_is_in_doubt = blame_.note_failure(failure, workers);
  }
  failure.tokens_seen = tokens_seen_;
  failure.tokens_gained = resumes ? tokens_seen_ : 0;
  if (isolation_->note_failure(failure, now)) return Verdict::quarantined;

  if (failure.tokens_gained >= kFarIntoReply) failures_.clear();
  failures_.push_back(std::move(failure));
  if (!resumes && !can_restart) return Verdict::stop;
  std::optional<routing::WorkerSet> others;
  if (may_try_again(failures_, retries_.attempts))
    others = other_workers(failures_, retries_.attempts, workers, original_->routing.allowed);
  if (!others && may_be_the_way && failures_.size() <= retries_.attempts) others = allowed_;
  if (!others) return Verdict::stop;
  if (budget_.take(1, now)) return Verdict::over_budget;
  allowed_ = std::move(*others);
  avoids_workers_ = true;
  return resumes ? Verdict::resume : Verdict::restart;
}

bool Recovery::can_resume(const AttemptFailure& failure) const {
  // What decode gave before prefill reported a fault may have come from a bad cache.
  const bool is_suspect = failure.reporter + 1 < failure.legs.size() && tokens_seen_ > 0;
  // Another worker would take the output so far for prompt. A grammar would then start over, and
  // these two penalties would forget it.
  const generation::Sampling& sampling = original_->job.sampling;
  return retries_.resume && !output_.empty() && !is_suspect && !sampling.constraint &&
         sampling.frequency_penalty == 0 && sampling.presence_penalty == 0;
}

void Recovery::resume() {
  auto work = std::make_shared<Work>(*original_);
  engines::Job& job = work->job;
  job.prompt_tokens += output_.size();
  job.ids.append(output_);

  generation::Sampling& sampling = job.sampling;
  if (sampling.max_tokens) *sampling.max_tokens -= output_.size();
  sampling.min_tokens -= std::min(sampling.min_tokens, output_.size());
  work->routing.output_tokens = sampling.max_tokens;
  work->routing.prompt =
      std::make_shared<routing::PromptBlocks>(original_->routing.prompt->followed_by(output_));
  order_.work = std::move(work);
}

}  // namespace baton::dispatch
