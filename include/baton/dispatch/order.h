#pragma once

#include "baton/base/trace_context.h"
#include "baton/engines/job.h"
#include "baton/routing/decision.h"

namespace baton::dispatch {

// One prompt, as the router and the engines need it.
struct Work {
  engines::Job job;
  routing::Request routing;
};

// One choice of a request: a sample of one of its prompts.
struct Order {
  std::size_t sample() const { return index % samples; }

  std::shared_ptr<const Work> work;
  std::string request_id;
  std::shared_ptr<const TraceContext> trace;       // that workers are told of, if there is one
  bool legs_are_spans = false;                     // of that trace
  std::uint64_t fingerprint = 0;                   // of the request's body and its tenant
  std::uint64_t prompt_fingerprint = fingerprint;  // the prompts of a batch are suspected apart
  TimePoint received;
  std::size_t index = 0;
  std::size_t samples = 1;  // of each prompt
  std::size_t choices = 1;  // of the whole request
  // It goes to these workers if they can serve it.
  std::optional<routing::WorkerSet> preferred;
  std::optional<std::size_t> rank;  // of its first worker, in place of the one that is chosen
};

struct Timeouts {
  Duration connect = std::chrono::seconds(5);
  Duration queue = std::chrono::minutes(10);  // for an attempt's waits in the router
  Duration first_token = std::chrono::minutes(10);
  Duration between_tokens = std::chrono::minutes(5);
};

struct Retries {
  std::size_t attempts = 3;    // in a row, after the first
  std::size_t budget = 16384;  // that a model can spend at once
  bool resume = true;          // whether a stream that has begun goes on elsewhere
};

}  // namespace baton::dispatch
