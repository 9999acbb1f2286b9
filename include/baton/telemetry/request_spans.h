#pragma once

#include "baton/api/reply_writer.h"
#include "baton/dispatch/sink.h"
#include "baton/otlp/exporter.h"
#include "baton/telemetry/request_record.h"

namespace baton::telemetry {

// What a traced request notes beyond its record. The exporter's thread makes spans of the two.
class RequestSpans final : public otlp::SpanSource {
 public:
  // `own` is the request's span, and `parent` the client's, or 0.
  RequestSpans(std::shared_ptr<const RequestRecord> record, std::shared_ptr<const TraceContext> own,
               std::uint64_t parent, std::string_view method);

  void note_terms(const api::ReplyTerms& terms, const engines::Job& job);
  void start_wait(std::size_t choice, TimePoint now);
  void end_wait(std::size_t choice, TimePoint now);
  void start_leg(std::size_t choice, std::uint64_t span, const dispatch::PlannedLeg& leg,
                 TimePoint now);
  void end_leg(std::uint64_t span, const Error* error, TimePoint now);

  // These are for a request that has ended.
  std::size_t span_count() const override;
  void write_spans(otlp::Encoder& encoder) const override;

 private:
  struct Terms {
    generation::Task task;
    api::Protocol protocol;
    std::string stored_id;
    std::string model;
    std::size_t choices;
    bool stream;
    std::optional<std::size_t> max_tokens;
    double temperature;
    double top_p;
    std::optional<std::int64_t> seed;
  };

  // A wait, or a leg if it has a worker.
  struct Step {
    std::uint64_t span = 0;
    std::size_t choice = 0;
    std::size_t attempt = 0;
    TimePoint start;
    std::optional<TimePoint> end;
    std::shared_ptr<const fleet::Worker> worker;
    std::optional<std::size_t> rank;
    Role role = Role::both;
    std::optional<ErrorKind> failure;
    std::string message;
  };

  const Step* last_wait(std::size_t choice) const;
  void write_request(otlp::Span& span, otlp::Encoder& encoder) const;
  void add_generation(otlp::Span& span) const;
  void add_sampling(otlp::Span& span) const;
  void write_step(const Step& step, otlp::Span& span, otlp::Encoder& encoder) const;

  std::shared_ptr<const RequestRecord> record_;
  std::shared_ptr<const TraceContext> own_;
  std::uint64_t parent_;
  std::string_view method_;
  std::optional<Terms> terms_;
  std::vector<Step> steps_;
};

}  // namespace baton::telemetry
