#pragma once

#include <list>

#include "baton/dispatch/dispatch.h"
#include "baton/request/prepare.h"
#include "baton/telemetry/tracker.h"

namespace baton::request {

// Runs a batch's parts, a few at a time, and gathers their results. The first failure ends them
// all.
class BatchParts {
 public:
  BatchParts(const PreparedBatch& batch, net::HttpExchange& http, telemetry::Tracker& tracker);

  // It does not throw or return while any part still runs, since those use this object.
  net::Task<Result<>> run();
  void fail_all(Error error);

  // By input, as JSON.
  std::vector<std::string>& results() { return results_; }
  std::size_t result_bytes() const { return result_bytes_; }
  // Of the parts that were begun, as their engines count them where they have.
  std::size_t tokens() const { return tokens_; }

 private:
  class PartSink;

  net::Task<> run_in_turn();
  net::Task<Result<>> run_part(std::size_t index);
  void name_inputs(const PreparedBatch::Part& part, Error& error) const;

  const PreparedBatch& batch_;
  net::HttpExchange& http_;
  telemetry::Tracker& tracker_;
  std::array<dispatch::Observer*, 1> observers_;
  std::vector<std::string> results_;
  std::size_t result_bytes_ = 0;
  std::size_t tokens_ = 0;
  std::size_t next_part_ = 0;
  std::list<dispatch::Dispatch> running_;
  Result<> outcome_;
};

}  // namespace baton::request
