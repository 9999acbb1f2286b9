#include "baton/telemetry/tracker.h"

#include "baton/base/log.h"

namespace baton::telemetry {

Tracker::Tracker(Telemetry& telemetry, const net::HttpMessage& request)
    : record(request), telemetry_(telemetry) {
  ++telemetry_.metrics.in_flight;
}

Tracker::~Tracker() {
  telemetry_.recent.forget(key_);
  --telemetry_.metrics.in_flight;
}

void Tracker::on_admitted(std::size_t choices) {
  last_outputs_.resize(choices);
  telemetry_.recent.keep(record);
}

void Tracker::on_route(const dispatch::Order& order, const fleet::Assignment& assignment,
                       bool is_retry) {
  if (!is_retry && order.sample() == 0) record.predicted_hit += assignment.route.predicted_hit;
  if (order.index > 0) return;
  record.note_route(assignment.route, assignment.roster);
  telemetry_.recent.keep(record);
}

void Tracker::on_progress(const dispatch::Order& order, const dispatch::Progress& progress) {
  if (order.index == 0) record.reported_hit = progress.cached_tokens;
  if (progress.token_count() == 0) return;
  const TimePoint now = Clock::now();
  if (!record.first_output) record.first_output = now;
  if (const auto last = std::exchange(last_outputs_[order.index], now))
    record.gaps.add(now - *last, progress.token_count());
}

void Tracker::on_verdict(dispatch::Verdict verdict) {
  telemetry_.metrics.count_retry(record.model, verdict);
  if (verdict == dispatch::Verdict::restart || verdict == dispatch::Verdict::resume)
    ++record.retries;
}

void Tracker::finish(Result<> outcome, bool logs_all) {
  record.outcome = std::move(outcome);
  record.ended = Clock::now();
  telemetry_.metrics.count(record);
  if (record.failed_on_worker() || logs_all)
    log::write(record.failed_on_worker() ? log::Level::warning : log::Level::info,
               record.describe());
  telemetry_.recent.keep(std::move(record));
}

}  // namespace baton::telemetry
