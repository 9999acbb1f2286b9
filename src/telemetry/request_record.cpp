#include "baton/telemetry/request_record.h"

#include "baton/base/text.h"

namespace baton::telemetry {
namespace {

// The W3C's form, such as 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01.
bool is_traceparent(std::string_view text) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool is_dash = at == 2 || at == 35 || at == 52;
    if (!std::string_view(is_dash ? "-" : "0123456789abcdef").contains(text[at])) return false;
  }
  return text.size() == 55;
}

std::string describe_placement(const RequestRecord& record, const routing::Placement& placement) {
  const fleet::WorkerConfig& worker = record.worker_at(placement);
  std::string text = fmt::format(" {}={}", to_string(worker.role), worker.address.to_string());
  if (placement.rank) text += fmt::format("/{}", *placement.rank);
  return text;
}

}  // namespace

RequestRecord::RequestRecord(const net::HttpMessage& request) {
  const std::string_view given = request.header("x-request-id").value_or("");
  id = is_plain_name(given) ? std::string(given) : random_id();
  if (const auto trace = request.header("traceparent"); trace && is_traceparent(*trace))
    traceparent = *trace;
}

void RequestRecord::note_work(const config::ModelEntry& served, const dispatch::Work& work,
                              std::size_t prompt_tokens) {
  prepared = Clock::now();
  model = served.name;
  policy = served.fleet.routing.policy;
  usage.prompt_tokens = prompt_tokens;
  passthrough_cause = work.job.passthrough_cause;
  shows_first_token = work.routing.shows_first_token;
}

void RequestRecord::note_route(routing::Route chosen,
                               std::shared_ptr<const fleet::Roster> workers) {
  roster = std::move(workers);
  if (!routed) routed = Clock::now();
  route = std::move(chosen);
}

std::string RequestRecord::describe() const {
  std::string line = fmt::format("request {}", id);
  if (!tenant.empty()) line += fmt::format(" tenant={}", tenant);
  if (!model.empty()) line += fmt::format(" model={} prompt={}", model, usage.prompt_tokens);
  if (!passthrough_cause.empty()) line += fmt::format(" passthrough={}", passthrough_cause);
  if (route) {
    line += describe_placement(*this, route->prefill);
    if (route->decode) line += describe_placement(*this, *route->decode);
    if (route->way == routing::Way::fetch)
      line += " source=" + worker_at(route->fetch->source).address.to_string();
    line += fmt::format(" way={} reason={}", to_string(route->way),
                        routing::kReasonNames.at(std::to_underlying(route->explanation.reason)));
  }
  if (!traceparent.empty()) line += fmt::format(" trace={}", traceparent.substr(3, 32));
  if (retries > 0) line += fmt::format(" retries={}", retries);
  if (first_output) {
    line += fmt::format(" cached={} predicted={} output={} first_token={:.0f}ms",
                        usage.cached_tokens, predicted_hit, usage.completion_tokens,
                        to_seconds(*first_output - received) * 1e3);
  }
  if (outcome) return line + " ok";
  line += fmt::format(" {}", to_string(outcome.error().kind));
  const std::string message = loggable_message(outcome.error());
  return message.empty() ? line : fmt::format("{}: {}", line, message);
}

}  // namespace baton::telemetry
