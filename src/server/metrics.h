#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string>

#include "baton/tokenizer/prefix_cache.h"

#include "request_record.h"

namespace baton::server {

struct ModelStatus {
  std::string_view model;
  tokenizer::PrefixCache::Stats tokenizer_cache;
  std::size_t event_backlog = 0;
  bool is_ready = false;
  std::vector<fleet::WorkerStatus> workers;
};

struct ServerStatus {
  std::size_t connections = 0;
  std::size_t bytes_in_flight = 0;
  std::size_t waiting_for_slot = 0;
  std::array<std::size_t, 3> waiting_for_preparation{};
};

// The daemon's Prometheus metrics. Labels come from the config, never from a client.
class Metrics {
 public:
  // Counts a request as in flight for as long as it lives.
  class InFlight {
   public:
    explicit InFlight(Metrics& metrics) : count_(metrics.in_flight_) { ++count_; }
    InFlight(const InFlight&) = delete;
    InFlight& operator=(const InFlight&) = delete;
    ~InFlight() { --count_; }

   private:
    std::atomic<std::size_t>& count_;
  };

  Metrics();
  ~Metrics();

  std::size_t in_flight() const { return in_flight_; }

  void count(const RequestRecord& record);
  void count_missing_handoff(const std::string& model);
  void count_cache_release(const std::string& model);
  void count_retry(const std::string& model, const std::string& way);
  void count_reload(bool has_succeeded);
  void count_loop_lag(Duration lag);
  std::string render(const ServerStatus& server, std::span<const ModelStatus> statuses) const;

 private:
  struct Families;

  void count_times(const RequestRecord& record);

  std::unique_ptr<Families> families_;
  std::atomic<std::size_t> in_flight_ = 0;
};

}  // namespace baton::server
