#include "request_record.h"

#include <algorithm>

namespace baton::server {
namespace {

bool is_plain_id(std::string_view id) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("-_.:").contains(static_cast<char>(c));
  };
  return !id.empty() && id.size() <= 128 && std::ranges::all_of(id, allowed);
}

std::string describe_target(const fleet::Target& target) {
  const fleet::WorkerConfig& worker = target.worker->config;
  std::string text = fmt::format(" {}={}", to_string(worker.role), worker.address.to_string());
  if (target.rank) text += fmt::format("/{}", *target.rank);
  return text;
}

}  // namespace

RequestRecord::RequestRecord(const net::HttpMessage& request) {
  const std::string_view given = request.header("x-request-id").value_or("");
  id = is_plain_id(given) ? std::string(given) : random_id();
}

void RequestRecord::note_request(std::string_view model_name, const engines::Job& job) {
  model = model_name;
  usage.prompt_tokens = job.prompt_tokens;
  passthrough_cause = job.passthrough_cause;
}

void RequestRecord::note_route(const fleet::Assignment& assignment) {
  prefill = assignment.prefill;
  decode = assignment.decode;
  predicted_hit = assignment.predicted_hit;
}

std::string RequestRecord::describe() const {
  std::string line = fmt::format("request {}", id);
  if (!model.empty()) line += fmt::format(" model={} prompt={}", model, usage.prompt_tokens);
  if (!passthrough_cause.empty()) line += fmt::format(" passthrough={}", passthrough_cause);
  if (prefill) line += describe_target(*prefill);
  if (decode) line += describe_target(*decode);
  if (time_to_first_token) {
    line +=
        fmt::format(" cached={} predicted={} output={} first_token={:.0f}ms", usage.cached_tokens,
                    predicted_hit, usage.completion_tokens, to_seconds(*time_to_first_token) * 1e3);
  }
  if (outcome) return line + " ok";
  // A complaint about the request may quote it.
  const Error& error = outcome.error();
  line += fmt::format(" {}", to_string(error.kind));
  return http_status(error.kind) >= 500 ? fmt::format("{}: {}", line, error.message) : line;
}

}  // namespace baton::server
