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
  std::vector<fleet::WorkerStatus> workers;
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

  void count(const RequestRecord& record);
  void count_missing_handoff(const std::string& model);
  void count_cache_release(const std::string& model);
  std::string render(std::span<const ModelStatus> statuses) const;

 private:
  struct Families;

  std::unique_ptr<Families> families_;
  std::atomic<std::size_t> in_flight_ = 0;
};

}  // namespace baton::server
