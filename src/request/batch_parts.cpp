#include "batch_parts.h"

#include "baton/base/scope_exit.h"

namespace baton::request {

// A part's results come all at once, so there is never anything to drop.
class BatchParts::PartSink final : public dispatch::Sink {
 public:
  PartSink(BatchParts& parts, const PreparedBatch::Part& part) : parts_(parts), part_(part) {}

  Result<Flow> take(dispatch::Progress& progress) override {
    if (!progress.finish) return Flow::wants_more;
    std::ranges::move(progress.output.relayed, &parts_.results_[part_.first_input]);
    const std::size_t our_count = part_.work->job.prompt_tokens;
    parts_.tokens_ = parts_.tokens_ - our_count + progress.prompt_tokens.value_or(our_count);
    return Flow::done;
  }
  // They are held twice while the reply is written.
  Result<> expect_bytes(std::size_t count) override {
    own_bytes_ += count;
    return parts_.http_.hold_bytes(2 * (parts_.result_bytes_ += count));
  }
  bool can_restart() const override { return true; }
  void restart() override { parts_.result_bytes_ -= std::exchange(own_bytes_, 0); }

 private:
  BatchParts& parts_;
  const PreparedBatch::Part& part_;
  std::size_t own_bytes_ = 0;  // of `result_bytes_`
};

BatchParts::BatchParts(const PreparedBatch& batch, net::HttpExchange& http,
                       telemetry::Tracker& tracker)
    : batch_(batch), http_(http), tracker_(tracker), observers_{&tracker}, results_(batch.inputs) {}

net::Task<Result<>> BatchParts::run() {
  net::TaskGroup tasks;
  net::Wakeup ended;
  bool has_ended = false;
  {
    const WaitForMemory wait;
    for (std::size_t count = 0; count < batch_.parts_at_once; ++count)
      net::EventLoop::current().spawn(tasks.hold(), run_in_turn());
    tasks.close([&] {
      has_ended = true;
      ended.notify();
    });
  }
  while (!has_ended) {
    try {
      co_await ended.wait();
    } catch (const std::exception& exception) {
      fail_all(error_of(exception));
    }
  }
  co_return outcome_;
}

net::Task<> BatchParts::run_in_turn() {
  try {
    while (outcome_ && next_part_ < batch_.parts.size()) {
      if (Result<> outcome = co_await run_part(next_part_++); !outcome)
        fail_all(std::move(outcome.error()));
    }
  } catch (const std::exception& exception) {
    fail_all(error_of(exception));
  }
}

net::Task<Result<>> BatchParts::run_part(std::size_t index) {
  const PreparedBatch::Part& part = batch_.parts[index];
  dispatch::Order order{.work = part.work,
                        .request_id = tracker_.record().id,
                        .fingerprint = batch_.fingerprint,
                        .prompt_fingerprint = batch_.fingerprint + index,
                        .received = Clock::now(),
                        .index = index,
                        .choices = batch_.parts.size()};
  tracker_.add_trace(order);
  PartSink sink(*this, part);
  const auto running =
      running_.emplace(running_.end(), batch_.model.backend, std::move(order), sink, observers_);
  const ScopeExit forget([&] { running_.erase(running); });
  tokens_ += part.work->job.prompt_tokens;

  Result<> outcome = co_await running->run();
  if (outcome) batch_.model.backend.shared->quarantine.clear(batch_.fingerprint + index);
  if (!outcome && outcome.error().kind == ErrorKind::invalid) name_inputs(part, outcome.error());
  co_return outcome;
}

// An engine knows only of its own part.
void BatchParts::name_inputs(const PreparedBatch::Part& part, Error& error) const {
  const std::size_t count = part.work->job.choices;
  const std::string first = batch_.terms.field_of(part.first_input);
  error.message += fmt::format(" (for '{}'", first);
  if (count > 1)
    error.message += fmt::format(" to '{}'", batch_.terms.field_of(part.first_input + count - 1));
  error.message += ')';
  if (count == 1 && (error.param.empty() || error.code == "context_length_exceeded"))
    error.param = first;
}

void BatchParts::fail_all(Error error) {
  if (!outcome_) return;
  outcome_ = std::unexpected(std::move(error));
  for (dispatch::Dispatch& part : running_) part.cancel();
}

}  // namespace baton::request
