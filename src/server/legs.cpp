#include "legs.h"

#include <array>
#include <list>

#include "baton/engines/sglang.h"
#include "baton/net/http_call.h"
#include "baton/net/sse.h"
#include "baton/net/wakeup.h"

namespace baton::server {
namespace {

using namespace std::chrono_literals;
using engines::Handoff;
namespace sglang = engines::sglang;

constexpr auto kAbortInterval = 250ms;
constexpr int kAbortAttempts = 8;
// For what follows the last token at once on a healthy worker: the end of the response, and
// prefill's report.
constexpr auto kTrailerTimeout = 1s;
constexpr std::size_t kMaxFrameBytes = 64 << 20;

struct Leg {
  Leg(Handoff::Leg leg_kind, fleet::Target leg_target, Duration connect_timeout)
      : kind(leg_kind), target(std::move(leg_target)) {
    call.emplace(address(), connect_timeout);
  }

  const net::Address& address() const { return target.worker->config.address; }

  Handoff::Leg kind;
  fleet::Target target;
  std::string id = random_id();
  std::optional<net::HttpCall> call;  // none once the response is over
  bool finished = false;              // the worker has said that it is done
  net::Wakeup closed;
};

engines::Rendezvous arrange_rendezvous(const fleet::Target& prefill) {
  const engines::WorkerFacts& facts = prefill.worker->facts;
  return {.prefill_host = prefill.worker->config.address.host,
          .prefill_port = facts.bootstrap_port,
          .prefill_rank = prefill.rank,
          .room = sglang::choose_room(random_u64(), prefill.rank.value_or(0), facts.ranks)};
}

}  // namespace

// Shared with the tasks of the legs, which can outlive the client's request.
class Legs::Driver : public std::enable_shared_from_this<Driver> {
 public:
  Driver(const Timeouts& timeouts, std::shared_ptr<const PreparedRequest> request,
         fleet::Assignment assignment)
      : handoff(assignment.decode.has_value()),
        timeouts_(timeouts),
        request_(std::move(request)),
        assignment_(std::move(assignment)) {}

  // SGLang needs both legs at once: prefill does not start until decode has reserved pages.
  void start() {
    if (assignment_.decode) {
      rendezvous_ = arrange_rendezvous(assignment_.prefill);
      legs_.emplace_back(Handoff::Leg::prefill, assignment_.prefill, timeouts_.connect);
    }
    legs_.emplace_back(Handoff::Leg::decode, assignment_.decode.value_or(assignment_.prefill),
                       timeouts_.connect);
    for (Leg& leg : legs_) net::EventLoop::current().spawn(run(shared_from_this(), leg));
  }

  // Acts on whatever the hand-off was just told.
  void advance() {
    if (handoff.output_begun()) assignment_.prefill_load.release();
    if (handoff.ending() && !std::exchange(winding_down_, true)) {
      for (Leg& leg : legs_) {
        if (!leg.finished) net::EventLoop::current().spawn(abort(shared_from_this(), leg));
      }
    }
    changed.notify();
  }

  Handoff handoff;
  net::Wakeup changed;

 private:
  static net::Task<> run(std::shared_ptr<Driver> self, Leg& leg) {
    const Result<> outcome = co_await self->exchange(leg);
    if (!outcome) self->report(leg, outcome.error());
    // Reading on keeps the stream open for an abort, and lets its connection be used again.
    const bool connected = outcome || (outcome.error().kind != ErrorKind::unreachable &&
                                       outcome.error().kind != ErrorKind::cancelled);
    if (connected) co_await leg.call->read_all(Clock::now() + kTrailerTimeout);
    leg.call.reset();
    leg.closed.notify();
    (leg.kind == Handoff::Leg::prefill ? self->assignment_.prefill_load
                                       : self->assignment_.decode_load)
        .release();
    self->advance();
  }

  net::Task<Result<>> exchange(Leg& leg) {
    generation::Sampling sampling = request_->options.sampling;
    sampling.max_tokens = sampling.max_tokens.value_or(assignment_.output_room);
    const std::string start = sglang::write_body_start(
        {leg.id, sampling, request_->options.cache_salt, leg.target.rank, rendezvous_});
    const std::array<std::string_view, 3> body{start, request_->ids_json, sglang::kBodyEnd};

    const TimePoint deadline = Clock::now() + timeouts_.first_token;
    const auto status = co_await leg.call->send("POST", sglang::kGeneratePath, body, deadline);
    if (!status) co_return std::unexpected(status.error());
    if (*status != 200) {
      leg.finished = true;
      const auto refusal = co_await leg.call->read_all(Clock::now() + kTrailerTimeout);
      co_return std::unexpected(sglang::read_refusal(*status, refusal.value_or("")));
    }
    co_return co_await read_frames(leg, deadline);
  }

  net::Task<Result<>> read_frames(Leg& leg, TimePoint deadline) {
    net::SseReader events;
    sglang::FrameReader frames(request_->blocks->tokens());
    while (!leg.finished) {
      if (const auto data = events.next()) {
        const auto frame = frames.read(*data);
        if (!frame) co_return std::unexpected(frame.error());
        leg.finished = frame->finish.has_value();
        handoff.on_frame(leg.kind, *frame);
        advance();
        deadline = Clock::now() + timeouts_.between_tokens;
        continue;
      }
      if (events.pending_bytes() > kMaxFrameBytes)
        co_return fail(ErrorKind::upstream, "a frame never ends");
      const auto bytes = co_await leg.call->read_some(deadline);
      if (!bytes) co_return std::unexpected(bytes.error());
      if (bytes->empty())
        co_return fail(ErrorKind::upstream, "the reply ended without a finish reason");
      events.feed(*bytes);
    }
    co_return {};
  }

  void report(const Leg& leg, Error error) {
    if (handoff.ending()) return;
    const fleet::Worker& worker = *leg.target.worker;
    const bool at_fault = error.kind != ErrorKind::invalid;
    if (at_fault) request_->model.fleet.suspect(worker.id);
    // The client is told the worker's role. Its address is for the log.
    const std::string_view role =
        worker.config.role == Role::both ? "model's" : to_string(worker.config.role);
    error.message = fmt::format("the {} worker {}: {}", role,
                                at_fault ? "failed" : "refused the request", error.message);
    handoff.on_failure(leg.kind, std::move(error));
    advance();
  }

  // SGLang stops only on an abort that arrives while the stream is open, and drops one that
  // overtakes its request. So the abort is repeated until the stream ends.
  static net::Task<> abort(std::shared_ptr<Driver> self, Leg& leg) {
    for (int attempt = 0; attempt < kAbortAttempts; ++attempt) {
      net::HttpCall call(leg.address(), self->timeouts_.connect);
      const auto answer = co_await call.fetch("POST", sglang::kAbortPath,
                                              sglang::write_abort(leg.id), self->timeouts_.connect);
      if (!answer || !leg.call || co_await leg.closed.wait_for(kAbortInterval)) break;
    }
    if (leg.call) leg.call->cancel();
  }

  const Timeouts& timeouts_;
  std::shared_ptr<const PreparedRequest> request_;
  fleet::Assignment assignment_;
  std::optional<engines::Rendezvous> rendezvous_;
  std::list<Leg> legs_;
  bool winding_down_ = false;
};

Legs::Legs(const Timeouts& timeouts, std::shared_ptr<const PreparedRequest> request,
           fleet::Assignment assignment)
    : driver_(std::make_shared<Driver>(timeouts, std::move(request), std::move(assignment))) {
  driver_->start();
}

Legs::~Legs() {
  cancel();
}

net::Task<> Legs::next() {
  Handoff& handoff = driver_->handoff;
  while (handoff.new_tokens().empty() && !handoff.ending()) {
    if (!handoff.waits_for_prefill_only()) {
      co_await driver_->changed.wait();
    } else if (!co_await driver_->changed.wait_for(kTrailerTimeout)) {
      handoff.on_failure(Handoff::Leg::prefill,
                         {ErrorKind::timeout, "the prefill worker is silent"});
      driver_->advance();
    }
  }
}

Handoff& Legs::handoff() {
  return driver_->handoff;
}

void Legs::cancel() {
  driver_->handoff.cancel();
  driver_->advance();
}

}  // namespace baton::server
