#include "request_record.h"

#include "plain_name.h"
#include "prepare.h"

namespace baton::server {
namespace {

std::string describe_placement(const ModelEntry& model, const routing::Placement& placement) {
  const fleet::WorkerConfig& worker = model.fleet.workers[placement.worker];
  std::string text = fmt::format(" {}={}", to_string(worker.role), worker.address.to_string());
  if (placement.rank) text += fmt::format("/{}", *placement.rank);
  return text;
}

}  // namespace

RequestRecord::RequestRecord(const net::HttpMessage& request) {
  const std::string_view given = request.header("x-request-id").value_or("");
  id = is_plain_name(given) ? std::string(given) : random_id();
}

void RequestRecord::note_request(const PreparedRequest& request) {
  const engines::Job& job = request.prompts[0].job;
  prepared = Clock::now();
  model = &request.model.settings;
  usage.prompt_tokens = request.terms.prompt_tokens;
  passthrough_cause = job.passthrough_cause;
  shows_first_token = job.mode == engines::Mode::tokens || job.stream;
}

void RequestRecord::note_route(routing::Route chosen) {
  if (!routed) routed = Clock::now();
  route = std::move(chosen);
}

std::string RequestRecord::describe() const {
  std::string line = fmt::format("request {}", id);
  if (!tenant.empty()) line += fmt::format(" tenant={}", tenant);
  if (model != nullptr)
    line += fmt::format(" model={} prompt={}", model->name, usage.prompt_tokens);
  if (!passthrough_cause.empty()) line += fmt::format(" passthrough={}", passthrough_cause);
  if (route) {
    line += describe_placement(*model, route->prefill);
    if (route->decode) line += describe_placement(*model, *route->decode);
    line += fmt::format(" reason={}",
                        routing::kReasonNames.at(std::to_underlying(route->explanation.reason)));
  }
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

}  // namespace baton::server
