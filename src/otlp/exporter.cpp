#include "baton/otlp/exporter.h"

#include <atomic>
#include <deque>

#include "baton/base/log.h"
#include "baton/base/low_memory.h"
#include "baton/base/scope_exit.h"
#include "baton/net/event_loop.h"
#include "baton/net/http_call.h"
#include "baton/net/wakeup.h"

#include "retry.h"

namespace baton::otlp {
namespace {

constexpr auto kLastFlushTime = std::chrono::seconds(2);
constexpr auto kComplaintInterval = std::chrono::minutes(1);

struct Batch {
  std::vector<std::unique_ptr<const SpanSource>> sources;
  std::size_t spans = 0;
};

std::string encode(const Settings& settings, const Batch& batch) {
  std::vector<Attribute> resource;
  for (const auto& [key, value] : settings.resource)
    resource.push_back({key, std::string_view(value)});
  const TimePoint epoch = Clock::now() - std::chrono::system_clock::now().time_since_epoch();
  const auto encoder = Encoder::make(settings.encoding, resource, epoch);
  for (const auto& source : batch.sources) source->write_spans(*encoder);
  return encoder->finish();
}

}  // namespace

struct Exporter::State {
  std::shared_ptr<const Settings> current() const {
    const std::scoped_lock lock(mutex);
    return settings;
  }

  bool has_full_batch() const {
    const std::scoped_lock lock(mutex);
    return queued_spans >= settings->batch_spans;
  }

  Batch take_batch() {
    const WaitForMemory wait;
    const std::scoped_lock lock(mutex);
    Batch batch;
    for (; !queue.empty(); queue.pop_front()) {
      const std::size_t spans = queue.front()->span_count();
      if (batch.spans > 0 && batch.spans + spans > settings->batch_spans) break;
      batch.spans += spans;
      batch.sources.push_back(std::move(queue.front()));
    }
    queued_spans -= batch.spans;
    return batch;
  }

  net::Task<> run() {
    while (true) {
      if (!is_stopping && !has_full_batch()) co_await woken.wait_for(current()->delay);
      Batch batch = take_batch();
      if (is_stopping && batch.spans == 0) co_return;
      const std::size_t spans = batch.spans;
      std::size_t accepted = 0;
      try {
        if (spans > 0 && is_on && !has_given_up) accepted = co_await send(std::move(batch));
      } catch (const std::exception& exception) {
        log::exception("exporting spans", exception);
      }
      exported += accepted;
      dropped += spans - accepted;
    }
  }

  // Returns how many spans the collector has accepted.
  net::Task<std::size_t> send(Batch batch) {
    const std::shared_ptr<const Settings> used = current();
    const std::size_t spans = batch.spans;
    const std::string body = encode(*used, batch);
    batch = {};  // Its records need not wait for the collector.
    for (int tries = 1;; ++tries) {
      const Result<net::HttpMessage> answer = co_await post(*used, body);
      if (answer && answer->status / 100 == 2) {
        const std::size_t rejected = std::min(spans, count_rejected(used->encoding, answer->body));
        if (rejected > 0) complain(*used, fmt::format("it rejected {} of them", rejected));
        co_return spans - rejected;
      }
      complain(*used,
               answer ? fmt::format("it answered {}", answer->status) : answer.error().message);
      const auto pause = answer
                             ? pause_before_retry(answer->status,
                                                  answer->header("retry-after").value_or(""), tries)
                             : pause_before_retry(std::nullopt, "", tries);
      if (!pause || is_stopping) co_return 0;
      co_await stopped.wait_for(*pause);
      if (!is_on) co_return 0;
    }
  }

  net::Task<Result<net::HttpMessage>> post(const Settings& used, std::string body) {
    net::HttpCall call(used.endpoint.address, used.timeout, used.tls);
    call.set_content_type(content_type(used.encoding));
    for (const auto& [name, value] : used.headers) call.add_header(name, value);
    running_call = &call;
    const ScopeExit forget([this] { running_call = nullptr; });
    co_return co_await call.fetch("POST", used.endpoint.path, std::move(body), used.timeout);
  }

  void complain(const Settings& used, std::string_view cause) {
    if (Clock::now() < next_complaint) return;
    next_complaint = Clock::now() + kComplaintInterval;
    log::warning("cannot export spans to {}: {}", used.endpoint.address.to_string(), cause);
  }

  mutable std::mutex mutex;
  std::shared_ptr<const Settings> settings;  // the last, even if tracing is off
  std::deque<std::unique_ptr<const SpanSource>> queue;
  std::size_t queued_spans = 0;
  std::atomic<bool> is_on = false;
  std::atomic<std::uint64_t> exported = 0;
  std::atomic<std::uint64_t> dropped = 0;

  // It starts with the first settings, and the rest is used only on it.
  std::optional<net::EventLoop> loop;
  net::TaskGroup tasks;
  net::Wakeup woken;
  net::Wakeup stopped;
  net::HttpCall* running_call = nullptr;
  bool is_stopping = false;
  bool has_given_up = false;
  TimePoint next_complaint;
};

Exporter::Exporter() : state_(std::make_unique<State>()) {}

// NOLINTNEXTLINE(bugprone-exception-escape): it throws only if memory has run out.
Exporter::~Exporter() {
  State& state = *state_;
  if (!state.loop) return;
  state.loop->call([&] {
    state.is_stopping = true;
    state.woken.notify();
    state.stopped.notify();
  });
  state.tasks.join(kLastFlushTime);
  state.loop->call([&] {
    state.has_given_up = true;
    if (state.running_call != nullptr) state.running_call->cancel();
  });
  state.tasks.join();
  state.loop->stop();
}

void Exporter::configure(const std::optional<Settings>& settings) {
  State& state = *state_;
  if (settings) {
    const std::scoped_lock lock(state.mutex);
    state.settings = std::make_shared<Settings>(*settings);
  }
  if (settings && !state.loop) state.loop.emplace("spans").spawn(state.tasks.hold(), state.run());
  state.is_on = settings.has_value();
}

std::optional<Sampler> Exporter::sampler() const {
  if (!state_->is_on) return std::nullopt;
  const std::scoped_lock lock(state_->mutex);
  return state_->settings->sampler;
}

void Exporter::add(std::unique_ptr<const SpanSource> spans) {
  State& state = *state_;
  const std::size_t count = spans->span_count();
  const std::scoped_lock lock(state.mutex);
  if (!state.is_on || state.queued_spans + count > state.settings->queue_spans) {
    state.dropped += count;
    return;
  }
  state.queue.push_back(std::move(spans));
  const std::size_t batch = state.settings->batch_spans;
  const bool fills_batch = state.queued_spans < batch && state.queued_spans + count >= batch;
  state.queued_spans += count;
  if (fills_batch) state.loop->post([&state] { state.woken.notify(); });
}

Exporter::Counts Exporter::counts() const {
  return {state_->exported, state_->dropped};
}

}  // namespace baton::otlp
