#include "load_feed.h"

namespace baton::fleet {
namespace {

constexpr auto kInterval = std::chrono::milliseconds(250);
constexpr auto kTimeout = std::chrono::seconds(2);

}  // namespace

net::Task<> LoadFeed::run() {
  while (!stopped_) {
    co_await poll();
    co_await wakeup_.wait_for(kInterval);
  }
}

void LoadFeed::stop() {
  stopped_ = true;
  if (call_) call_->cancel();
  wakeup_.notify();
}

// With no answer, no other router's load counts: an old figure could keep a worker idle for good.
net::Task<> LoadFeed::poll() {
  const engines::Adapter& adapter = *worker_->engine;
  authorize(call_.emplace(worker_->address, kTimeout, worker_->tls), worker_->keys.api);
  const auto answer = co_await call_->fetch("GET", adapter.traits.load_path, "", kTimeout);
  call_.reset();
  if (!stopped_) routing_.report_load(id_, adapter.read_load(answer ? answer->body : "", facts_));
}

}  // namespace baton::fleet
