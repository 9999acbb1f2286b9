#include "leg_call.h"

#include "baton/base/log.h"
#include "baton/base/working_set.h"

namespace baton::dispatch {
namespace {

using namespace std::chrono_literals;

constexpr auto kAbortInterval = 250ms;
constexpr int kAbortAttempts = 8;
// For what a healthy worker sends at once: the end of a response, or a reply that is on its way.
constexpr auto kTrailerTimeout = 1s;
// How long decode is given to fetch prefill's cache before we hang up. A stream shows when it has.
// Without one we would wait for the whole reply, so we wait less.
constexpr auto kCollectTimeout = 30s;
constexpr auto kBlindCollectTimeout = 3s;
constexpr auto kShortPrefill = 1s;
constexpr std::size_t kMaxFrameBytes = 64 << 20;
// A larger reply is read in the pool.
constexpr std::size_t kMaxBytesReadHere = 256 << 10;

}  // namespace

LegCall::LegCall(const fleet::WorkerConfig& worker, engines::Leg leg, const Timeouts& timeouts,
                 const std::optional<TraceContext>& trace)
    : worker_(worker),
      leg_(std::move(leg)),
      timeouts_(timeouts),
      parser_(worker.engine->make_reader(leg_)) {
  fleet::authorize(call_.emplace(worker.address, timeouts.connect, worker.tls), worker.keys.api);
  if (trace) call_->add_header("traceparent", trace->to_header());
  if (trace && !trace->state.empty()) call_->add_header("tracestate", trace->state);
}

net::Task<Result<>> LegCall::run(const Reader& reader) {
  // The leg before it may take the whole timeout too. `is_overdue` keeps the exact one.
  const bool runs_ahead =
      leg_.role == Role::decode && !leg_.ticket && !leg_.attempt.prefill_contact.empty();
  const TimePoint deadline = Clock::now() + timeouts_.first_token * (runs_ahead ? 2 : 1);
  Result<> outcome = co_await send(reader, deadline);
  if (outcome)
    outcome = co_await (streams_ ? read_stream(reader, deadline) : read_whole(reader, deadline));
  reader.on_read();
  // A stream may begin before the engine has checked the request.
  if (!outcome && state_ == State::asked && outcome.error().kind == ErrorKind::invalid)
    was_refused_ = true;
  if (!outcome) worker_.engine->assign_blame(leg_, outcome.error());
  co_return outcome;
}

net::Task<bool> LegCall::is_overdue() {
  co_await silence_ended_.wait_for(timeouts_.first_token);
  co_return call_&& state_ == State::asked;
}

net::Task<> LegCall::close() {
  if (responded_) co_await call_->read_all(Clock::now() + kTrailerTimeout);
  drop();
  if (was_refused_) co_await release_cache_after_refusal();
}

// It is tried once, since the cache's lease ends it too.
net::Task<> LegCall::release_cache_after_refusal() {
  const auto request = worker_.engine->write_after_refusal(leg_);
  if (!request) co_return;
  net::HttpCall call(worker_.address, timeouts_.connect, worker_.tls);
  fleet::authorize(call, worker_.keys.api);
  for (const auto& [name, value] : request->headers) call.add_header(name, value);
  co_await call.fetch("POST", request->path, '{' + request->fields + '}', timeouts_.connect);
}

void LegCall::drop() {
  call_.reset();
  progress_.notify();
  silence_ended_.notify();
}

// A task of its own, so that an open stream does not hold on to its request.
net::Task<Result<>> LegCall::send(const Reader& reader, TimePoint deadline) {
  const auto write = [this] { return worker_.engine->write_call(leg_); };
  engines::Call request;
  if (leg_.source) {
    // An engine may have to be told a hash of each page that it is to fetch.
    request = co_await reader.pools.pool_for(leg_.job.bytes()).run(reader.tenant, write);
  } else {
    request = write();
  }
  streams_ = request.streams;
  for (const auto& [name, value] : request.headers) call_->add_header(name, value);
  const auto body = request.body(leg_.job);
  const auto status = co_await call_->send("POST", request.path, body, deadline);
  responded_ = status || status.error().kind == ErrorKind::timeout;
  if (!status) co_return std::unexpected(status.error());
  if (*status != 200) {
    state_ = State::finished;
    was_refused_ = true;
    const auto refusal = co_await call_->read_all(Clock::now() + kTrailerTimeout);
    co_return std::unexpected(engines::read_refusal(*status, refusal.value_or("")));
  }
  co_return {};
}

net::Task<Result<>> LegCall::read_stream(const Reader& reader, TimePoint deadline) {
  WorkingSet working_set;
  net::AckDelay ack_delay(reader.ack_trials);
  while (true) {
    working_set.recall();
    if (Result<> taken = take_frames(reader, deadline); !taken || is_finished()) co_return taken;
    reader.on_read();
    if (const std::size_t frames = std::exchange(new_frames_, 0); frames > 0) {
      if (const auto delays = ack_delay.on_read(frames, last_heard_)) call_->delay_acks(*delays);
    }
    working_set.remember();
    if (!paused_) {
      if (!co_await call_->wait_for_more(deadline)) co_return fail(ErrorKind::timeout, "timed out");
      continue;
    }
    co_await resumed_.wait();
    deadline = Clock::now() + timeouts_.between_tokens;
  }
}

// Those that have arrived. Each puts `deadline` off.
Result<> LegCall::take_frames(const Reader& reader, TimePoint& deadline) {
  WorkingSet::note(reader, leg_.role, timeouts_, parser_, call_, events_, new_frames_);
  while (!is_finished()) {
    if (const auto data = events_.next()) {
      if (auto taken = take(parser_->read(*data), reader); !taken) return taken;
      deadline = last_heard_ + timeouts_.between_tokens;
      continue;
    }
    if (paused_) break;
    if (events_.pending_bytes() > kMaxFrameBytes)
      return fail(ErrorKind::upstream, "a frame never ends");
    const auto bytes = call_->take_some();
    if (!bytes) return std::unexpected(bytes.error());
    if (!*bytes) break;
    if ((*bytes)->empty()) return take(parser_->read(engines::kEndOfReply), reader);
    events_.feed(**bytes);
  }
  return {};
}

net::Task<Result<>> LegCall::read_whole(const Reader& reader, TimePoint deadline) {
  std::string body;
  while (true) {
    const auto part = co_await call_->read_some(deadline);
    if (!part) co_return std::unexpected(part.error());
    if (part->empty()) break;
    reader.on_bytes(part->size());
    body += *part;
    if (body.size() > kMaxFrameBytes)
      co_return fail(ErrorKind::upstream, "the response is over {} bytes", kMaxFrameBytes);
  }

  const auto read = [&] { return parser_->read(std::exchange(body, {})); };
  Result<> taken;
  if (body.size() <= kMaxBytesReadHere) {
    taken = take(read(), reader);
  } else {
    taken = take(co_await reader.pools.pool_for(body.size()).run(reader.tenant, read), reader);
  }
  if (taken && !is_finished()) taken = take(parser_->read(engines::kEndOfReply), reader);
  co_return taken;
}

Result<> LegCall::take(Result<engines::Frame> frame, const Reader& reader) {
  if (!frame) return std::unexpected(frame.error());
  if (std::exchange(state_, frame->last ? State::finished : State::answering) == State::asked) {
    progress_.notify();
    silence_ended_.notify();
  }
  ++new_frames_;
  reader.on_frame(std::move(*frame), last_heard_ = Clock::now());
  return {};
}

void LegCall::set_paused(bool paused) {
  if (std::exchange(paused_, paused) && !paused) resumed_.notify();
}

net::Task<> LegCall::stop() {
  set_paused(false);
  if (is_finished() || !call_) co_return;
  if (const auto abort = worker_.engine->write_abort(leg_)) {
    co_await repeat_abort(*abort);
  } else if (leg_.role == Role::prefill) {
    co_await stop_prefill();
  } else if (leg_.ticket && leg_.ticket->only_a_fetch_frees() && state_ == State::asked) {
    const bool blind =
        leg_.job.mode == engines::Mode::passthrough && !leg_.job.stream && !leg_.collect_only;
    co_await progress_.wait_until(started_ + (blind ? kBlindCollectTimeout : kCollectTimeout));
  }
  hang_up();
}

void LegCall::hang_up() {
  const WaitForMemory wait;
  set_paused(false);
  if (call_ && !is_finished()) call_->cancel();
}

// An abort that meets a prefill just as it finishes is ignored, and the cache stays pinned with its
// ticket lost. That is likely only for a short prefill, so one is left to finish and be collected.
net::Task<> LegCall::stop_prefill() {
  co_await progress_.wait_until(started_ + kShortPrefill);
  if (is_finished() || !call_) co_return;
  // A ticket that is on its way must still reach us.
  call_->stop_sending();
  co_await progress_.wait_for(kTrailerTimeout);
}

// Older releases of SGLang stop only on an abort that arrives while the stream is open, and drop
// one that overtakes its request. So the abort is repeated until the stream ends.
net::Task<> LegCall::repeat_abort(const engines::Call& abort) {
  const fleet::WorkerKeys& keys = worker_.keys;
  for (int attempt = 0; attempt < kAbortAttempts && call_; ++attempt) {
    net::HttpCall call(worker_.address, timeouts_.connect, worker_.tls);
    fleet::authorize(call, keys.admin.empty() ? keys.api : keys.admin);
    const auto answer =
        co_await call.fetch("POST", abort.path, '{' + abort.fields + '}', timeouts_.connect);
    // An abort misses a request's samples if it has several, and closing the connection does not.
    if (!answer || answer->status != 200 || leg_.job.choices > 1) co_return;
    const TimePoint next = Clock::now() + kAbortInterval;
    while (call_ && co_await progress_.wait_until(next)) {
    }
  }
}

net::Task<> send_release(std::shared_ptr<const fleet::Worker> prefill, engines::Call release,
                         Duration timeout, std::string request_id) {
  const fleet::WorkerConfig& config = prefill->config;
  net::HttpCall call(config.address, timeout, config.tls);
  fleet::authorize(call, config.keys.api);
  for (const auto& [name, value] : release.headers) call.add_header(name, value);

  const auto answer =
      co_await call.fetch("POST", release.path, '{' + release.fields + '}', timeout);
  if (answer && answer->status == 200) co_return;
  // A worker acts on a release as it arrives, and answers only when its turn comes. So on a busy
  // one this does not mean that the cache is still held.
  const Error error = answer ? engines::read_refusal(answer->status, answer->body) : answer.error();
  log::warning("request {}: prefill worker {} did not confirm the release of its cache: {}",
               request_id, config.url(), loggable_message(error));
}

}  // namespace baton::dispatch
