#pragma once

#include <atomic>

#include "baton/net/http_exchange.h"
#include "baton/telemetry/metrics.h"
#include "baton/telemetry/recent_requests.h"
#include "baton/telemetry/request_spans.h"

namespace baton::telemetry {

// All that is made of requests' records. It may be used from any thread.
struct Telemetry {
  // One thread calls this.
  void configure(const config::Config& config);

  Metrics metrics;
  RecentRequests recent;
  otlp::Exporter spans;
  std::atomic<bool> logs_all = false;
  std::atomic<std::size_t> in_flight = 0;
};

// Fills in the record of one request to the clients' port, and hands it on at the end.
class Tracker final : public net::HttpObserver, public dispatch::Observer {
 public:
  // A probe is only counted.
  enum class Kind { probe, generation, other };

  Tracker(Telemetry& telemetry, const net::HttpMessage& request, std::string_view route, Kind kind);
  Tracker(const Tracker&) = delete;
  Tracker& operator=(const Tracker&) = delete;
  ~Tracker() override;

  // For an exchange on the clients' port.
  static Tracker& of(net::HttpExchange& http) { return dynamic_cast<Tracker&>(*http.observer()); }

  // The only model that there is. A request that we fail before reading it counts against that.
  void assume_model(const config::ModelEntry& model) { only_model_ = {model.name, model.targets}; }
  // Its body has arrived. It counts as in flight from now on.
  void on_received();
  void on_prepared(const config::ModelEntry& model, const dispatch::Work& first,
                   const api::ReplyTerms& terms);
  // From now on the admin port shows it.
  void on_admitted(std::size_t choices);
  // Sets what the workers are told of the trace.
  void add_trace(dispatch::Order& order) const;

  void on_wait(const dispatch::Order& order) override;
  void on_route(const dispatch::Order& order, const fleet::Assignment& assignment,
                bool is_retry) override;
  void on_leg_start(const dispatch::Order& order, std::uint64_t span,
                    const dispatch::PlannedLeg& leg) override;
  void on_leg_end(std::uint64_t span, const Error* error) override;
  void on_progress(const dispatch::Order& order, const dispatch::Progress& progress) override;
  void on_verdict(dispatch::Verdict verdict) override;
  void on_end(int status, const std::optional<Error>& error) override;

  RequestRecord& record() { return *record_; }

 private:
  void join_trace(const net::HttpMessage& request);

  Telemetry& telemetry_;
  Kind kind_;
  std::shared_ptr<RequestRecord> record_ = std::make_shared<RequestRecord>();
  std::shared_ptr<const TraceContext> trace_;  // our own span if it is traced, or else the client's
  std::unique_ptr<RequestSpans> spans_;        // null unless it is traced
  std::vector<std::optional<TimePoint>> last_outputs_;  // by choice
  std::pair<std::string, replay::Targets> only_model_;
  bool is_in_flight_ = false;
};

// Counts the responses of the admin and metrics ports.
std::unique_ptr<net::HttpObserver> observe_admin_request(Metrics& metrics);

}  // namespace baton::telemetry
