#include "baton/telemetry/tracker.h"

#include "baton/base/log.h"
#include "baton/base/text.h"
#include "baton/base/working_set.h"

#include "request_log.h"

namespace baton::telemetry {
namespace {

// A client that has left before any response counts as nginx counts it.
int final_status(int status) {
  return status != 0 ? status : http_status(ErrorKind::cancelled);
}

// The W3C lets it be dropped past this length.
std::string read_trace_state(const net::HttpMessage& request) {
  const std::string_view state = request.header("tracestate").value_or("");
  const auto is_printable = [](char byte) { return byte >= ' ' && byte <= '~'; };
  return std::string(state.size() <= 512 && std::ranges::all_of(state, is_printable) ? state : "");
}

class AdminObserver final : public net::HttpObserver {
 public:
  explicit AdminObserver(Metrics& metrics) : metrics_(metrics) {}

  void on_end(int status, const std::optional<Error>& /*error*/) override {
    metrics_.count_admin_response(final_status(status));
  }

 private:
  Metrics& metrics_;
};

}  // namespace

void Telemetry::configure(const config::Config& config) {
  for (const std::string& complaint : config.tracing.complaints) log::warning("{}", complaint);
  metrics.start_series(config);
  spans.configure(config.tracing.settings);
  logs_all = config.log_requests;
}

Tracker::Tracker(Telemetry& telemetry, const net::HttpMessage& request, std::string_view route,
                 Kind kind)
    : telemetry_(telemetry), kind_(kind) {
  // A client's own id is kept if it is safe to repeat in a header and a log.
  const std::string_view given = request.header("x-request-id").value_or("");
  record_->id = is_plain_name(given) ? std::string(given) : random_id();
  record_->endpoint = route.empty() ? "other" : route;
  record_->is_generation = kind == Kind::generation;
  if (kind != Kind::probe) join_trace(request);
}

Tracker::~Tracker() {
  if (!is_in_flight_) return;
  telemetry_.recent.forget_running(*record_);
  --telemetry_.in_flight;
}

void Tracker::join_trace(const net::HttpMessage& request) {
  auto parent = TraceContext::parse(request.header("traceparent").value_or(""));
  if (parent) {
    parent->state = read_trace_state(request);
    trace_ = std::make_shared<TraceContext>(*parent);
  }
  if (const auto sampler = telemetry_.spans.sampler()) {
    TraceContext own = parent ? *parent : TraceContext{.trace = {random_u64(), random_span_id()}};
    own.span = random_span_id();
    own.flags |= TraceContext::kSampled;
    if (sampler->samples(own.trace, parent)) {
      trace_ = std::make_shared<TraceContext>(std::move(own));
      spans_ = std::make_unique<RequestSpans>(record_, trace_, parent ? parent->span : 0,
                                              request.method);
    }
  }
  if (trace_) record_->trace = trace_->trace;
}

void Tracker::on_received() {
  record_->received = Clock::now();
  is_in_flight_ = true;
  ++telemetry_.in_flight;
}

void Tracker::on_prepared(const config::ModelEntry& model, const dispatch::Work& first,
                          const api::ReplyTerms& terms) {
  record_->note_work(model, first, terms.prompt_tokens);
  if (spans_) spans_->note_terms(terms, first.job);
}

void Tracker::on_admitted(std::size_t choices) {
  last_outputs_.resize(choices);
  telemetry_.recent.keep_running(*record_);
}

void Tracker::add_trace(dispatch::Order& order) const {
  order.trace = trace_;
  order.legs_are_spans = spans_ != nullptr;
}

void Tracker::on_wait(const dispatch::Order& order) {
  spans_->start_wait(order.index, Clock::now());
}

void Tracker::on_route(const dispatch::Order& order, const fleet::Assignment& assignment,
                       bool is_retry) {
  if (spans_) spans_->end_wait(order.index, Clock::now());
  if (!is_retry && order.sample() == 0) record_->predicted_hit += assignment.route.predicted_hit;
  // A batch's first part may still be waiting when another has its answer.
  if (order.index > 0 && record_->routed) return;
  record_->note_route(assignment.route, assignment.roster);
  telemetry_.recent.keep_running(*record_);
}

void Tracker::on_leg_start(const dispatch::Order& order, std::uint64_t span,
                           const dispatch::PlannedLeg& leg) {
  spans_->start_leg(order.index, span, leg, Clock::now());
}

void Tracker::on_leg_end(std::uint64_t span, const Error* error) {
  spans_->end_leg(span, error, Clock::now());
}

void Tracker::on_progress(const dispatch::Order& order, const dispatch::Progress& progress) {
  RequestRecord& record = *record_;
  WorkingSet::note(*this, record.reported_hit, record.first_output, record.gaps,
                   last_outputs_[order.index]);
  if (order.index == 0) record.reported_hit = progress.cached_tokens;
  if (progress.token_count() == 0) return;
  const TimePoint now = Clock::now();
  if (!record.first_output) record.first_output = now;
  if (const auto last = std::exchange(last_outputs_[order.index], now))
    record.gaps.add(now - *last, progress.token_count());
}

void Tracker::on_verdict(dispatch::Verdict verdict) {
  telemetry_.metrics.count_retry(record_->model, verdict);
  if (verdict == dispatch::Verdict::restart || verdict == dispatch::Verdict::resume)
    ++record_->retries;
}

void Tracker::on_end(int status, const std::optional<Error>& error) {
  RequestRecord& record = *record_;
  record.ended = Clock::now();
  record.status = final_status(status);
  if (record.outcome && error) record.outcome = std::unexpected(*error);
  if (record.outcome && status == 0) record.outcome = std::unexpected(client_has_left());
  if (record.outcome && status >= 400)
    record.outcome =
        std::unexpected(Error{status == 404 ? ErrorKind::not_found : ErrorKind::invalid});
  if (!record.outcome) {
    const Error& cause = record.outcome.error();
    record.outcome = std::unexpected(Error{cause.kind, loggable_message(cause)});
  }
  if (record.is_generation && record.model.empty() && record.is_our_failure())
    std::tie(record.model, record.targets) = std::move(only_model_);

  telemetry_.metrics.count(record);
  if (kind_ == Kind::probe) return;
  const bool failed_on_worker = record.route && record.is_our_failure();
  if (failed_on_worker || telemetry_.logs_all) log_request(record, failed_on_worker);
  if (record.is_generation) telemetry_.recent.keep_ended(record_);
  if (spans_) telemetry_.spans.add(std::move(spans_));
}

std::unique_ptr<net::HttpObserver> observe_admin_request(Metrics& metrics) {
  return std::make_unique<AdminObserver>(metrics);
}

}  // namespace baton::telemetry
