#pragma once

#include "baton/dispatch/sink.h"
#include "baton/telemetry/metrics.h"
#include "baton/telemetry/recent_requests.h"

namespace baton::telemetry {

// All that is made of requests' records. It may be used from any thread.
struct Telemetry {
  Metrics metrics;
  RecentRequests recent;
};

// Fills in one request's record. The request counts as in flight for as long as this lives.
class Tracker final : public dispatch::Observer {
 public:
  Tracker(Telemetry& telemetry, const net::HttpMessage& request);
  Tracker(const Tracker&) = delete;
  Tracker& operator=(const Tracker&) = delete;
  ~Tracker() override;

  // From now on the admin port shows it.
  void on_admitted(std::size_t choices);
  void on_route(const dispatch::Order& order, const fleet::Assignment& assignment,
                bool is_retry) override;
  void on_progress(const dispatch::Order& order, const dispatch::Progress& progress) override;
  void on_verdict(dispatch::Verdict verdict) override;
  // Counts and keeps the record. It is logged if a worker has failed it, or with `logs_all`.
  void finish(Result<> outcome, bool logs_all);

  RequestRecord record;

 private:
  Telemetry& telemetry_;
  RecentRequests::Key key_{record.id, record.received};
  std::vector<std::optional<TimePoint>> last_outputs_;  // by choice
};

}  // namespace baton::telemetry
