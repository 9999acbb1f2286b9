#include "choice.h"

#include "baton/base/log.h"

namespace baton::server {

Choice::Choice(Context& context, std::shared_ptr<const PreparedRequest> request, std::size_t index,
               ReplySender& sender, RequestRecord& record, net::Wakeup& first_output)
    : context_(context),
      request_(std::move(request)),
      index_(index),
      original_(request_->prompts[index / request_->samples]),
      sender_(sender),
      record_(record),
      usage_{.prompt_tokens = original_.job.prompt_tokens},
      first_output_(first_output),
      wait_(request_->model.fleet) {}

net::Task<Result<>> Choice::run() {
  const Duration patience = context_.config.timeouts.queue;
  const bool has_slot = !cancelled_ && co_await take_slots(record_.received + patience);
  if (cancelled_) co_return std::unexpected(client_has_left());
  if (!has_slot)
    co_return fail(ErrorKind::unavailable,
                   "the server is overloaded: the request waited too long for its turn");
  request_->model.retry_budget.add(ServedModel::kRetriesPerChoice, Clock::now());

  Result<> outcome = co_await attempt(record_.received + patience);
  for (Result<> latest = outcome; !latest && co_await recover(latest.error());) {
    const std::size_t tokens_before = output_.size();
    latest = co_await attempt(Clock::now() + patience);
    // The first cause stands, unless the reply has got past it.
    if (latest || cancelled_ || output_.size() > tokens_before) outcome = latest;
  }
  // After a stop string the workers are still at it.
  legs_.reset();
  // Others of this request may be waiting for the slot. If not, it is kept until the body has
  // ended.
  if (request_->runs() > 1) slot_.leave();
  decode_slot_.leave();
  if (outcome) {
    standing_->note_output(SIZE_MAX);
    blame_.note_success();
  }
  standing_.reset();
  co_return outcome;
}

net::Task<bool> Choice::take_slots(TimePoint deadline) {
  const ServedModel& model = request_->model;
  const auto max_running = model.fleet.roster()->max_running;
  const bool holds_back = max_running && model.settings.fleet.routing.hold;
  model.decode_slots.resize(FairLimit::of(holds_back ? *max_running : INT32_MAX));
  // Roughly the order of the router's own lines: by priority, and then short prompts first.
  const engines::Job& job = original_.job;
  const TimePoint place =
      record_.received -
      std::chrono::seconds(30) * std::clamp<std::int64_t>(job.priority, -100, 100) +
      std::chrono::milliseconds(5) * std::min<std::size_t>(job.prompt_tokens, 2000);
  co_return co_await decode_slot_.enter(deadline, place) && !cancelled_ &&
      co_await slot_.enter(deadline, place);
}

void Choice::cancel() {
  cancelled_ = true;
  decode_slot_.give_up();
  slot_.give_up();
  pause_.notify();
  wait_.cancel();
  if (legs_) legs_->cancel();
}

net::Task<Result<>> Choice::wait_out_suspicion() {
  const std::uint64_t fingerprint = request_->fingerprint_of(index_ / request_->samples);
  standing_.emplace(request_->model.quarantine, fingerprint, Clock::now());
  while (!cancelled_) {
    const auto ask_again = standing_->ask_to_start(Clock::now());
    if (!ask_again) co_return std::unexpected(ask_again.error());
    if (!*ask_again) break;
    co_await pause_.wait_until(**ask_again);
  }
  co_return {};
}

net::Task<Result<>> Choice::attempt(TimePoint deadline) {
  if (Result<> allowed = co_await wait_out_suspicion(); !allowed) co_return allowed;
  if (Result<> routed = co_await route(deadline); !routed) co_return routed;
  co_return co_await (original_.job.mode == engines::Mode::tokens ? relay_tokens()
                                                                  : relay_passthrough());
}

net::Task<Result<>> Choice::route(TimePoint deadline) {
  // Any further prompt of a batch may be one that kills workers. So it goes where the first went,
  // unless it cannot be served there.
  bool follows_first = index_ >= request_->samples && output_room_ == 0 && record_.route;
  while (!cancelled_) {
    routing::Request wanted = prompt_->routing;
    wanted.allowed = follows_first ? workers_of(*record_.route) : allowed_;
    // It has waited in the line once, and the other suspects now wait for it.
    if (standing_->is_on_trial()) wanted.priority = INT32_MAX;
    auto assignment = co_await wait_.route(std::move(wanted), deadline);
    if (std::exchange(follows_first, false) && !assignment) continue;
    if (!assignment) co_return std::unexpected(assignment.error());
    // A request's many choices are routed together, and starting them all would hold up the loop.
    if (index_ > 0) co_await net::EventLoop::Turn(request_->tenant);
    if (cancelled_ || !admits(assignment->prefill) ||
        !admits(assignment->decode.value_or(assignment->prefill)))
      continue;
    start_legs(std::move(*assignment));
    co_return {};
  }
  co_return std::unexpected(client_has_left());
}

routing::WorkerSet Choice::workers_of(const routing::Route& route) const {
  routing::WorkerSet workers(request_->model.fleet.roster()->specs.size());
  workers.at(route.prefill.worker) = workers.at(route.decode.value_or(route.prefill).worker) = true;
  return workers;
}

// A worker may have joined or changed since the request was prepared.
bool Choice::admits(const fleet::Target& target) {
  if (!target.worker->why_not(prompt_->job)) return true;
  allowed_.resize(std::max(allowed_.size(), target.worker->id + 1), true);
  allowed_[target.worker->id] = false;
  return false;
}

void Choice::start_legs(fleet::Assignment assignment) {
  const bool is_first_attempt = output_room_ == 0;
  if (is_first_attempt && index_ % request_->samples == 0)
    record_.predicted_hit += assignment.route.predicted_hit;
  if (!record_.route || (!is_first_attempt && index_ == 0)) {
    record_.note_route(assignment.route, assignment.roster);
    context_.commons.recent.keep(record_);
  }
  output_room_ = output_.size() + assignment.route.output_room;
  blame_.note_route(*assignment.prefill.worker->vitals,
                    assignment.decode ? assignment.decode->worker->vitals.get() : nullptr);
  tokens_seen_ = 0;
  standing_->note_sent(Clock::now());
  legs_.emplace(context_, request_, prompt_, index_ % request_->samples, std::move(assignment),
                api::reply_id(request_->terms.protocol, record_.id), record_.traceparent);
}

void Choice::note_progress() {
  engines::Handoff& handoff = legs_->handoff();
  const engines::Output& output = handoff.output();
  if (const std::size_t tokens = output.tokens.size() + output.relayed.size(); tokens > 0) {
    const TimePoint now = Clock::now();
    if (!record_.first_output) {
      record_.first_output = now;
      if (request_->runs() > 1) first_output_.notify();
    }
    standing_->note_output(tokens_seen_ += tokens);
    if (last_output_) record_.gaps.add(now - *last_output_, tokens);
    last_output_ = now;
  }
  // A sequel's cache hit is not the client's.
  if (prompt_.get() != &original_) return;
  usage_.cached_tokens = handoff.cached_tokens().value_or(0);
  if (index_ == 0) record_.reported_hit = handoff.cached_tokens();
}

// Returns whether the worker has gone past the limit.
bool Choice::cut_at_limit(engines::Output& output) const {
  const std::size_t limit = original_.job.sampling.max_tokens.value_or(output_room_);
  const std::size_t room = limit - std::min(limit, output_.size());
  if (output.tokens.size() <= room) return false;
  output.tokens.resize(room);
  output.logprobs.resize(std::min(output.logprobs.size(), room));
  return true;
}

// Passes the workers' tokens to the client as a reply's parts, up to the end or to a stop string.
net::Task<Result<>> Choice::relay_tokens() {
  engines::Handoff& handoff = legs_->handoff();
  const generation::Sampling& sampling = original_.job.sampling;
  chat::Reply& reply = sender_.reply(index_);
  if (!reader_)
    reader_.emplace(request_->model.text, original_.plan, request_->text, sampling, reply);
  const std::size_t tokens_before = output_.size();
  while (true) {
    co_await legs_->next();
    note_progress();
    // Copied, since it can come about while we write.
    const std::optional<engines::Handoff::Ending> ending = handoff.ending();
    if (handoff.output_is_suspect()) {
      // What comes with that report is dropped. What came before it cannot be built on.
      is_tainted_ = output_.size() > tokens_before;
      co_return std::unexpected(ending->error());
    }

    engines::Output& output = handoff.output();
    const bool has_overrun = cut_at_limit(output);
    const bool has_news = !output.tokens.empty();
    const Result<> has_room = sender_.account_for(
        measure_output(output.tokens, output.logprobs, request_->model.text.tokenizer()));
    if (!has_room) co_return has_room;
    output_.insert(output_.end(), output.tokens.begin(), output.tokens.end());
    reader_->push(output.tokens, output.logprobs);
    output.tokens.clear();
    output.logprobs.clear();
    usage_.completion_tokens = reply.tokens;
    usage_.reasoning_tokens = reply.reasoning_tokens;

    if (has_overrun) reader_->finish(generation::FinishReason::length);
    if (ending && *ending) reader_->finish(**ending);
    // A worker that is lost after its last token has left nothing undone.
    if (ending && output_.size() >= sampling.max_tokens.value_or(output_room_) && !cancelled_)
      reader_->finish(generation::FinishReason::length);
    Result<> sent;
    if (has_news || reply.finish) {
      has_shown_output_ = request_->terms.stream;
      sent = co_await sender_.send_progress(index_);
    }
    if (!sent || reply.finish) co_return sent;
    if (ending) co_return std::unexpected(ending->error());
  }
}

// Passes the engine's own reply on.
net::Task<Result<>> Choice::relay_passthrough() {
  engines::Handoff& handoff = legs_->handoff();
  const engines::Job& job = original_.job;
  legs_->count_whole_reply([this](std::size_t bytes) {
    if (const Result<> room = sender_.account_for({.kept_bytes = bytes}); !room)
      throw Failure(room.error());
  });
  while (true) {
    co_await legs_->next();
    note_progress();
    std::vector<std::string> relayed = std::exchange(handoff.output().relayed, {});
    // Copied, since it can come about while we write.
    const std::optional<engines::Handoff::Ending> ending = handoff.ending();
    const bool complete = ending && *ending;
    // A client that leaves before the engine's own count must still be charged.
    usage_.completion_tokens += relayed.size();
    usage_ = handoff.usage().value_or(usage_);
    if (ending && handoff.usage() && original_.rendered_twice) {
      ServedModel& model = request_->model;
      model.rendering.compare(model.settings.name, request_->has_tools, job.prompt_tokens,
                              usage_.prompt_tokens);
    }

    // We cannot count an engine's tokens, but it sends few events that have none.
    const std::size_t limit = job.sampling.max_tokens.value_or(output_room_);
    if (tokens_seen_ > job.choices * (2 * limit + 16))
      co_return fail(ErrorKind::upstream, "the worker has run past the limit of {} tokens", limit);

    // What came with a failure is sent before it, unless it would look like a clean finish.
    Result<> sent;
    if (complete || (job.stream && !relayed.empty() && !handoff.output_finished())) {
      has_shown_output_ = true;
      sent = co_await pass_on(std::move(relayed), complete);
    }
    if (ending && !complete) co_return std::unexpected(ending->error());
    if (complete || !sent) co_return sent;
  }
}

net::Task<Result<>> Choice::pass_on(std::vector<std::string> relayed, bool complete) {
  if (!api::is_translated(request_->terms.protocol))
    return sender_.send_relayed(std::move(relayed), complete);
  chat::Reply& reply = sender_.reply(index_);
  for (const std::string& event : relayed) api::read_relayed(event, reply);
  if (complete) reply.end(**legs_->handoff().ending());
  return sender_.send_progress(index_);
}

net::Task<bool> Choice::recover(const Error& error) {
  if (cancelled_ || !legs_ || !legs_->setback()) co_return false;
  ServedModel& model = request_->model;
  Setback setback = blame_.note_failure(*legs_->setback(), legs_->evidence());
  setback.tokens_seen = tokens_seen_;
  const bool resumes = !output_.empty() && can_resume();
  if (resumes)
    setback.tokens_gained =
        output_.size() - (prompt_->job.prompt_tokens - original_.job.prompt_tokens);
  legs_.reset();

  const bool is_convicted = standing_->note_setback(setback, Clock::now());
  if (is_convicted)
    log::warning("request {}: workers keep dying under it, so it is quarantined", record_.id);
  if (is_convicted || !recovery_.may_try_again(setback) || (has_shown_output_ && !resumes))
    co_return false;
  const auto roster = model.fleet.roster();
  auto others = recovery_.other_workers(roster->specs, original_.routing.allowed);
  if (!others) co_return false;
  const bool is_over_budget = model.retry_budget.take(1, Clock::now()).has_value();
  context_.commons.metrics.count_retry(
      model.settings.name, is_over_budget ? "over_budget" : (resumes ? "resumed" : "restarted"));
  if (is_over_budget) co_return false;

  ++record_.retries;
  const fleet::WorkerConfig& worker = roster->workers[setback.reporter()]->config;
  log::warning("request {} leaves {} after {} tokens: {}", record_.id, worker.url(), output_.size(),
               loggable_message(error));
  allowed_ = std::move(*others);
  if (resumes) {
    net::FairPool& pool = context_.commons.preparation.pool_for(original_.job.ids_json.size());
    prompt_ = co_await pool.run(request_->tenant, [&] {
      return std::make_shared<PreparedPrompt>(prepare_sequel(original_, output_, *roster));
    });
  } else {
    reader_.reset();
    output_.clear();
    is_tainted_ = false;
    sender_.reply(index_) = {};
    prompt_ = {request_, &original_};
  }
  co_return true;
}

// Another worker would take the output so far for prompt. A grammar would then start over, and
// these two penalties would forget it.
bool Choice::can_resume() const {
  const generation::Sampling& sampling = original_.job.sampling;
  return context_.config.retries.resume && !sampling.constraint &&
         sampling.frequency_penalty == 0 && sampling.presence_penalty == 0 && !is_tainted_;
}

}  // namespace baton::server
