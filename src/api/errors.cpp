#include "writers.h"

namespace baton::api {
namespace {

std::optional<std::string_view> null_if_empty(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

void write_openai_error(JsonWriter& json, const Error& error) {
  json.field("message", error.message)
      .field("type", http_status(error.kind) < 500 ? "invalid_request_error" : "server_error")
      .field("param", null_if_empty(error.param))
      .field("code", null_if_empty(error.code));
}

std::string_view anthropic_type(ErrorKind kind) {
  if (kind == ErrorKind::unauthorized) return "authentication_error";
  if (kind == ErrorKind::forbidden) return "permission_error";
  if (kind == ErrorKind::rate_limited) return "rate_limit_error";
  if (kind == ErrorKind::not_found) return "not_found_error";
  if (kind == ErrorKind::too_large) return "request_too_large";
  if (kind == ErrorKind::unavailable) return "overloaded_error";
  if (kind == ErrorKind::timeout) return "timeout_error";
  return http_status(kind) < 500 ? "invalid_request_error" : "api_error";
}

// Anthropic's clients shorten the conversation when they see these words.
void write_anthropic_error(JsonWriter& json, const Error& error) {
  const bool is_too_long = error.code == "context_length_exceeded";
  json.field("type", anthropic_type(error.kind))
      .field("message", is_too_long ? "prompt is too long: " + error.message : error.message);
}

}  // namespace

std::string write_error(Protocol protocol, Error error) {
  // An engine names the fields of the chat that it was sent.
  if (!engines_speak(protocol) && error.quotation_at != std::string::npos) error.param.clear();
  std::string body;
  JsonWriter json(body);
  json.begin_object();
  if (protocol == Protocol::messages) json.field("type", "error");
  const auto write = protocol == Protocol::messages ? write_anthropic_error : write_openai_error;
  write(json.key("error").begin_object(), error);
  json.end_object().end_object();
  return body;
}

}  // namespace baton::api
