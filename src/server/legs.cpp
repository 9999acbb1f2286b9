#include "legs.h"

#include <list>

#include "baton/base/log.h"
#include "baton/base/low_memory.h"

#include "leg_call.h"
#include "release_call.h"

namespace baton::server {
namespace {

using engines::Handoff;

// The legs' reports follow the last token at once, on healthy workers.
constexpr auto kReportTimeout = std::chrono::seconds(1);
// Output that a slow client has not taken. Past this the worker's stream is left unread.
constexpr std::size_t kMaxWaitingTokens = 16384;
constexpr std::size_t kMaxWaitingEvents = 256;

engines::Trip plan_trip(const PreparedRequest& request, std::size_t sample,
                        const fleet::Assignment& assignment, std::string reply_id) {
  const fleet::Worker& first = *assignment.prefill.worker;
  return {.reply_id = std::move(reply_id),
          .reply_model = request.terms.model,
          .output_room = assignment.route.output_room,
          .random = random_u64(),
          .sample = sample,
          .prefill_host = first.config.address.host,
          .prefill = assignment.decode ? &first.facts : nullptr,
          .prefill_rank = assignment.prefill.rank};
}

}  // namespace

// Shared with the tasks of the legs, which can outlive the client's request.
class Legs::Driver : public std::enable_shared_from_this<Driver> {
 public:
  Driver(Context& context, std::shared_ptr<const PreparedRequest> request,
         std::shared_ptr<const PreparedPrompt> prompt, std::size_t sample,
         fleet::Assignment assignment, std::string reply_id, std::string traceparent)
      : handoff(assignment.decode.has_value()),
        context_(context.shared_from_this()),
        request_(std::move(request)),
        prompt_(std::move(prompt)),
        assignment_(std::move(assignment)),
        trip_(plan_trip(*request_, sample, assignment_, std::move(reply_id))),
        traceparent_(std::move(traceparent)) {}

  void start() {
    const WaitForMemory wait;
    start_leg(assignment_.prefill, std::nullopt);
    const bool in_turn = assignment_.prefill.worker->config.adapter().legs_run_in_turn();
    if (assignment_.decode && !in_turn) start_leg(*assignment_.decode, std::nullopt);
  }

  // Acts on whatever the hand-off was just told.
  void advance() {
    const WaitForMemory wait;
    if (handoff.prompt_computed())
      assignment_.prefill_load.complete_prefill(handoff.cached_tokens());
    if (handoff.ending() && !std::exchange(winding_down_, true)) {
      for (LegCall& leg : legs_) spawn_stop(leg);
    }
    if (handoff.output_begun() || handoff.ending()) unfetched_cache_.reset();
    if (release_ && handoff.strands_cache()) spawn_release();
    changed.notify();
  }

  // Clients may give up sooner than we would, and a stuck worker must still be found.
  void note_abandoned() const {
    if (handoff.ending() || handoff.output_begun() || !prompt_->routing.shows_first_token) return;
    for (const LegCall& leg : legs_) {
      if (leg.role() == Role::prefill && handoff.prompt_computed()) continue;
      leg.worker().vitals->note_abandoned(request_->fingerprint, leg.last_heard(), Clock::now(),
                                          context_->config.timeouts.first_token);
    }
  }

  // The leg that gives the output is the last.
  void set_paused(bool paused) { legs_.back().set_paused(paused); }

  const PreparedRequest& request() const { return *request_; }

  Handoff handoff;
  net::Wakeup changed;
  std::optional<Setback> setback;
  Evidence evidence;
  CountReply count_reply;  // none once the choice has gone

 private:
  void start_leg(const fleet::Target& target, std::optional<engines::Ticket> ticket) {
    const fleet::Worker& worker = *target.worker;
    engines::Leg leg{.job = prompt_->job,
                     .trip = trip_,
                     .worker = worker.facts,
                     .role = worker.config.role,
                     .id = random_id(),
                     .rank = target.rank,
                     .ticket = std::move(ticket),
                     .signing_key = worker.config.keys.signing,
                     .collect_only = winding_down_};
    LegCall& call = legs_.emplace_back(worker, std::move(leg), context_->config.timeouts);
    if (!traceparent_.empty()) call.add_header("traceparent", traceparent_);
    net::EventLoop::current().spawn(run(shared_from_this(), call));
    if (winding_down_) spawn_stop(call);
  }

  static net::Task<> run(std::shared_ptr<Driver> self, LegCall& leg) {
    try {
      const fleet::Vitals::Watch watch(*leg.worker().vitals, [driver = std::weak_ptr(self), &leg] {
        if (const auto alive = driver.lock())
          alive->report(leg, {ErrorKind::timeout, "it has stopped answering"}, /*has_frozen=*/true);
      });
      const Result<> outcome =
          co_await leg.run([&](engines::Frame frame) { self->on_frame(leg, std::move(frame)); },
                           self->whole_reply_of(leg));
      if (!outcome) self->report(leg, outcome.error());
      co_await leg.close();
    } catch (const std::exception& exception) {
      leg.drop();
      self->handoff.abort(error_of(exception));
    }
    fleet::Assignment& assignment = self->assignment_;
    (leg.role() == Role::prefill ? assignment.prefill_load : assignment.decode_load)
        .release(self->handoff.cached_tokens());
    self->advance();
  }

  LegCall::WholeReply whole_reply_of(const LegCall& leg) {
    return {.pool = context_->commons.preparation,
            .tenant = request_->tenant,
            .on_bytes = [this, &leg](std::size_t bytes) {
              if (leg.role() != Role::prefill && count_reply) count_reply(bytes);
            }};
  }

  void spawn_stop(LegCall& leg) { net::EventLoop::current().spawn(stop(shared_from_this(), leg)); }

  static net::Task<> stop(std::shared_ptr<Driver> /*self*/, LegCall& leg) {
    try {
      co_await leg.stop();
    } catch (const std::exception& exception) {
      log::exception("stopping a leg", exception);
      leg.hang_up();
    }
  }

  // It does not hold the driver, so that no load stays booked for a request that is over.
  void spawn_release() {
    context_->commons.metrics.count_cache_release(request_->model.settings.name);
    net::EventLoop::current().spawn(
        send_release(assignment_.prefill.worker, *std::exchange(release_, std::nullopt),
                     context_->config.timeouts.connect, trip_.reply_id));
  }

  void on_frame(const LegCall& leg, engines::Frame frame) {
    if (frame.ticket) on_ticket(leg, *frame.ticket);
    const bool had_output = handoff.output_begun();
    handoff.on_frame(leg.role(), std::move(frame));
    if (!had_output && handoff.output_begun() && leg.role() == Role::decode) {
      assignment_.prefill.worker->vitals->note_handoff(leg.last_heard());
      leg.worker().vitals->note_handoff(leg.last_heard());
    }
    const engines::Output& waiting = handoff.output();
    if (!winding_down_ &&
        (waiting.tokens.size() > max_waiting_tokens_ || waiting.relayed.size() > kMaxWaitingEvents))
      set_paused(true);
    advance();
  }

  void on_ticket(const LegCall& prefill, const engines::Ticket& ticket) {
    release_ = prefill.write_release(ticket);
    // A ticket is used even if the request is over, where only decode can free prefill's cache.
    if (winding_down_ && !ticket.only_a_fetch_frees()) return;
    if (ticket.json.empty()) note_missing_handoff(prefill.worker());
    unfetched_cache_.emplace(*prefill.worker().vitals, [] {});
    start_leg(*assignment_.decode, ticket);
  }

  void note_missing_handoff(const fleet::Worker& prefill) {
    context_->commons.metrics.count_missing_handoff(request_->model.settings.name);
    log::warning(
        "{}: prefill worker {} handed over no cache, so decode computes the prompt again; does it "
        "have a KV connector?",
        trip_.reply_id, prefill.config.url());
  }

  void report(const LegCall& leg, Error error, bool has_frozen = false) {
    const WaitForMemory wait;
    const bool at_fault = http_status(error.kind) >= 500;
    if (at_fault) request_->model.fleet.suspect(leg.worker().id);
    if (handoff.ending()) return;
    // The client is told the worker's role. Its address is for the log.
    const std::string_view role = leg.role() == Role::both ? "model's" : to_string(leg.role());
    const std::string heading =
        fmt::format("the {} worker {}: ", role, at_fault ? "failed" : "refused the request");
    error.message.insert(0, heading);
    if (error.quotation_at != std::string::npos) error.quotation_at += heading.size();
    const ErrorKind kind = error.kind;
    handoff.on_failure(leg.role(), std::move(error));
    if (handoff.failed_leg()) note_setback(leg, kind, has_frozen);
    advance();
  }

  void note_setback(const LegCall& leg, ErrorKind kind, bool has_frozen) {
    const fleet::Worker& first = *assignment_.prefill.worker;
    setback = {.kind = kind,
               .first_worker = first.id,
               .on_decode = leg.role() == Role::decode,
               .had_arrived = leg.may_have_arrived(),
               .has_frozen = has_frozen};
    evidence = {.first = {first.vitals, legs_.front().last_heard()},
                .when = Clock::now(),
                .prompt_computed = handoff.prompt_computed(),
                .output_begun = handoff.output_begun(),
                .shows_first_token = prompt_->routing.shows_first_token};
    if (!assignment_.decode) return;
    const fleet::Worker& decode = *assignment_.decode->worker;
    setback->decode_worker = decode.id;
    // Where the legs run in turn, prefill has failed with no help from decode.
    if (legs_.size() == 1) return;
    evidence.decode = {decode.vitals, legs_.back().last_heard()};
    evidence.has_other_decode =
        std::ranges::count_if(assignment_.roster->specs, [](const routing::WorkerSpec& spec) {
          return spec.up && spec.role == Role::decode;
        }) > 1;
  }

  std::shared_ptr<const Context> context_;
  std::shared_ptr<const PreparedRequest> request_;
  std::shared_ptr<const PreparedPrompt> prompt_;
  fleet::Assignment assignment_;
  engines::Trip trip_;
  std::string traceparent_;
  // A request's choices share the bound, and each alternative counts as a token.
  std::size_t max_waiting_tokens_ =
      kMaxWaitingTokens / request_->runs() / (1 + prompt_->job.sampling.logprobs.value_or(0));
  std::list<LegCall> legs_;
  std::optional<engines::Call> release_;                 // until it is sent
  std::optional<fleet::Vitals::Watch> unfetched_cache_;  // keeps prefill from counting as drained
  bool winding_down_ = false;
};

Legs::Legs(Context& context, std::shared_ptr<const PreparedRequest> request,
           std::shared_ptr<const PreparedPrompt> prompt, std::size_t sample,
           fleet::Assignment assignment, std::string reply_id, std::string traceparent)
    : driver_(std::make_shared<Driver>(context, std::move(request), std::move(prompt), sample,
                                       std::move(assignment), std::move(reply_id),
                                       std::move(traceparent))) {
  driver_->start();
}

void Legs::count_whole_reply(CountReply count) {
  driver_->count_reply = std::move(count);
}

Legs::~Legs() {
  driver_->count_reply = nullptr;
  cancel();
}

net::Task<> Legs::next() {
  Handoff& handoff = driver_->handoff;
  driver_->set_paused(false);
  while (!handoff.ending() && (handoff.output().empty() || handoff.waits_for_reports())) {
    if (!handoff.waits_for_reports()) {
      co_await driver_->changed.wait();
    } else if (!co_await driver_->changed.wait_for(kReportTimeout)) {
      handoff.give_up_on_reports();
      driver_->advance();
    }
  }
  // A lone choice's first output goes at once, so that a new request does not wait for old ones.
  const bool can_wait = std::exchange(has_given_output_, true) || driver_->request().runs() > 1;
  if (can_wait && !handoff.output().empty() && net::EventLoop::current().is_busy()) {
    driver_->set_paused(!handoff.ending());
    co_await net::EventLoop::Turn(driver_->request().tenant);
  }
}

Handoff& Legs::handoff() {
  return driver_->handoff;
}

const std::optional<Setback>& Legs::setback() const {
  return driver_->setback;
}

const Evidence& Legs::evidence() const {
  return driver_->evidence;
}

void Legs::cancel() {
  const WaitForMemory wait;
  driver_->note_abandoned();
  driver_->handoff.cancel();
  driver_->advance();
}

}  // namespace baton::server
