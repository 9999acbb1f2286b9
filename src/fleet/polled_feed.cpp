#include "polled_feed.h"

#include "baton/base/log.h"

namespace baton::fleet {
namespace {

using namespace std::chrono_literals;

constexpr auto kPollInterval = 100ms;
constexpr auto kIntervalAfterFailure = 1s;
constexpr auto kConnectTimeout = 5s;
// Giving up on an answer loses its events.
constexpr auto kPollTimeout = 60s;

}  // namespace

PolledFeed::PolledFeed(std::shared_ptr<const WorkerConfig> worker, Setup setup)
    : EventFeed(worker->url(), setup),
      worker_(std::move(worker)),
      decoder_(worker_->engine->make_event_reader(setup.page_size)) {}

net::Task<> PolledFeed::run() {
  bool failing = false;
  while (!stopped_) {
    const Result<> polled = co_await poll();
    if (!polled && !failing && !stopped_)
      log::warning("{}: cannot read its KV events: {}", name_, polled.error().message);
    failing = !polled;
    co_await pass_on();
    co_await wakeup_.wait_for(failing ? Duration(kIntervalAfterFailure) : kPollInterval);
  }
}

void PolledFeed::interrupt() {
  if (call_) call_->cancel();
}

net::Task<Result<>> PolledFeed::poll() {
  authorize(call_.emplace(worker_->address, kConnectTimeout, worker_->tls), worker_->keys.api);
  const auto answer =
      co_await call_->fetch("POST", worker_->engine->traits.events_path, "", kPollTimeout);
  call_.reset();
  if (!answer) co_return std::unexpected(answer.error());
  if (answer->status != 200)
    co_return std::unexpected(engines::read_refusal(answer->status, answer->body));

  auto batches = decoder_->read(answer->body);
  if (!batches) co_return std::unexpected(batches.error());
  for (engines::EventBatch& batch : *batches) {
    if (batch.missed > 0) {
      log::warning("{} rank {}: {} KV events were missed, so its cache is known only from here on",
                   name_, batch.rank, batch.missed);
    }
    gather(std::move(batch));
  }
  co_return {};
}

}  // namespace baton::fleet
