#pragma once

#include <memory>
#include <string>

#include "baton/models/catalog.h"
#include "baton/otlp/exporter.h"
#include "baton/telemetry/request_record.h"

namespace baton::telemetry {

struct ServerStatus {
  std::size_t connections = 0;  // of clients
  std::size_t bytes_in_flight = 0;
  std::optional<limits::SharingStatus> shared_limits;
  std::size_t in_flight = 0;
  otlp::Exporter::Counts spans;
  std::optional<sizing::Recorder::Totals> recorded;
};

// The daemon's Prometheus metrics. Labels come from the config, never from a client.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  // Prometheus sees no increase in a series' first sample, so those of a bill begin at 0.
  void start_series(const config::Config& config);
  void count_admin_response(int status);
  void count(const RequestRecord& record);
  void count_retry(const std::string& model, dispatch::Verdict verdict);
  void count_store_failure();
  void count_store_evictions(std::size_t responses);
  void count_reload(bool has_succeeded);
  void count_loop_lag(Duration lag);
  net::Task<std::string> render(ServerStatus server, models::Catalog& models) const;

 private:
  struct Families;

  void count_usage(const RequestRecord& record);
  void count_targets(const RequestRecord& record);
  void count_generation(const RequestRecord& record);
  void count_way(const RequestRecord& record);
  void count_times(const RequestRecord& record);

  std::unique_ptr<Families> families_;
};

}  // namespace baton::telemetry
